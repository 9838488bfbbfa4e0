package httpquota

import (
	"cmp"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/hint"
	"github.com/httpquota/httpquota/internal/learn"
	"github.com/httpquota/httpquota/internal/line"
)

// A quota is the limits of one of a rule's buckets, ready for use: the rule's
// own, an override's, or those from WithLimits. It never changes.
type quota struct {
	limits []Limit
	timed  []Limit // the Limit of each of stored.Limits
	slots  Limit   // the Concurrency limit, if any

	stored *engine.Rule
	inTime *engine.Rule // stored, without its slots

	text    string // the limits, as a bucket stores them if they are not its rule's
	reader  hint.Reader
	learner learn.Rule
}

// A quotaMaker makes the quotas of one rule, and returns the same one for the
// same limits. Calls fold, lines go on and refusals are remembered for as long as
// their quota is the same, so a maker outlasts an Update that leaves its traits alone.
type quotaMaker struct {
	quotaTraits
	mu   sync.RWMutex
	made map[[maxLimits]Limit]*quota
}

// quotaTraits are what a quota takes from its rule and Config.
type quotaTraits struct {
	name     string
	whole    engine.ID
	shadow   bool
	margin   time.Duration
	replicas int // under LocalShare
}

// mostQuotas bounds what a quotaMaker keeps.
const mostQuotas = 10_000

// quota returns the quota for limits, which must be valid.
func (m *quotaMaker) quota(limits []Limit) *quota {
	var key [maxLimits]Limit
	copy(key[:], limits)
	m.mu.RLock()
	q := m.made[key]
	m.mu.RUnlock()
	if q != nil {
		return q
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.made == nil || len(m.made) >= mostQuotas {
		m.made = make(map[[maxLimits]Limit]*quota)
	}
	if m.made[key] == nil {
		m.made[key] = m.newQuota(limits)
	}
	return m.made[key]
}

func (t quotaTraits) newQuota(limits []Limit) *quota {
	q := &quota{limits: append([]Limit(nil), limits...), stored: &engine.Rule{Name: t.name, Shadow: t.shadow, Whole: t.whole}}
	texts := make(url.Values)
	for _, l := range limits {
		texts.Add(aboutLimit, l.encode())
		if l.kind == concurrency {
			q.slots, q.stored.Slots = l, int64(l.n)
			continue
		}
		stored := l.stored(t.margin)
		q.timed, q.stored.Limits = append(q.timed, l), append(q.stored.Limits, stored)
		q.describe(&stored)
	}
	q.text, q.learner.Limited = texts.Encode(), len(limits) > 0

	q.inTime = new(*q.stored)
	q.inTime.Slots = 0
	if t.replicas > 0 {
		q.stored.Share, q.inTime.Share = q.stored.Divided(int64(t.replicas)), q.inTime.Divided(int64(t.replicas))
	}
	return q
}

// describe tells the header reader and the learner of a limit in time.
func (q *quota) describe(l *engine.Limit) {
	q.reader.Windows = append(q.reader.Windows, hint.Declared{Window: l.Window.Duration(), Size: l.N})
	if l.Window <= q.learner.Window {
		return
	}
	q.reader.Window, q.reader.Size = l.Window.Duration(), l.N
	q.learner.Window, q.learner.Size, q.learner.PerDay = l.Window, l.N, 0
	if l.Kind == engine.TokenBucket || l.Even {
		q.learner.PerDay = int64(min(float64(cmp.Or(l.Refill, l.N))*float64(engine.Day)/float64(l.Window), maxN*24*60*60))
	}
}

// neverFits returns ErrCostTooHigh, with the reason, if that cost can never be admitted.
func (cl claim) neverFits(cost int64) error {
	if cost > maxN {
		return fmt.Errorf("%w: the cost for rule %q is more than %d", ErrCostTooHigh, cl.Name, maxN)
	}
	if i := cl.quota.stored.TooSmallFor(cost); i >= 0 {
		return fmt.Errorf("%w: the call costs %d, and rule %q allows %v", ErrCostTooHigh, cost, cl.Name, cl.quota.timed[i])
	}
	return nil
}

// refusal returns the error for a call that this claim's bucket blocks.
func (cl claim) refusal(b line.Block) *QuotaError {
	err := &QuotaError{Rule: cl.Name, Reason: ReasonQueued, RetryAfter: b.Due}
	switch b.Cause {
	case engine.Spent:
		err.Reason, err.Limit = ReasonSpent, cl.quota.timed[b.Limit]
	case engine.Busy:
		err.Reason, err.Limit = ReasonSpent, cl.quota.slots
	case engine.Paused, engine.Pending:
		err.Reason, err.Paused = ReasonPaused, true
	}
	switch b.Fate {
	case line.RunsOutOfTime:
		err.Reason = ReasonWaitTooLong
	case line.FindsLineFull: // a place in the line comes free as soon as any call goes
		err.Reason, err.RetryAfter = ReasonLineFull, b.Next
	}
	if b.Cause == engine.Slowed {
		err.RetryAfter = max(err.RetryAfter, b.Guess)
	}
	err.RetryAfter = cmp.Or(err.RetryAfter, line.Poll)
	return err
}
