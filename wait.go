package httpquota

import (
	"cmp"
	"fmt"
	"time"

	"github.com/httpquota/httpquota/internal/line"
)

// A Mode says what happens to a call that finds no room.
//
// The call's mode, from [WithMode], beats the rule's, which beats the Config's.
// Only the rules that have no room count here, and one fail-fast rule among them
// is enough to refuse.
type Mode int

const (
	// FailFast refuses the call at once with a [*QuotaError]. Use it where a person
	// is waiting. Such calls are not held to a learned pace.
	FailFast Mode = iota + 1

	// Wait holds the call until there is room. Higher priorities go first (see
	// [WithPriority]), replicas take turns, and a replica's calls go in order of
	// arrival or by [Rule.FairBy]. If the call's turn cannot come before the
	// context's deadline or MaxWait, it is refused at once with a [*QuotaError].
	Wait
)

// String returns "fail-fast" or "wait".
func (m Mode) String() string {
	switch m {
	case FailFast:
		return "fail-fast"
	case Wait:
		return "wait"
	}
	return fmt.Sprintf("Mode(%d)", int(m))
}

// maxWait returns how long a call with those options may wait while r is in its way.
func (s *ruleset) maxWait(r *rule, opts *options) time.Duration {
	switch {
	case cmp.Or(opts.mode, r.Mode, s.Mode) == FailFast:
		return 0
	case opts.hasMaxWait:
		return opts.maxWait
	}
	return cmp.Or(r.MaxWait, s.MaxWait, line.Endless)
}

// patientRules counts the call's rules that would not refuse it outright.
func (a *admission) patientRules() (n int) {
	for i := range a.take.Charges {
		if c := &a.take.Charges[i]; c.Patient || c.Rule.Shadow {
			n++
		}
	}
	return n
}

// lineCall describes the call to the lines. It appends the call's terms to terms.
func (a *admission) lineCall(terms []line.Terms) line.Call {
	untilDeadline := line.Endless
	if deadline, ok := a.ctx.Deadline(); ok && !a.start.IsZero() {
		untilDeadline = max(deadline.Sub(a.start)-1, 1) // room at the very deadline is too late
	}
	for _, cl := range a.claims {
		terms = append(terms, line.Terms{Patience: min(a.set.maxWait(cl.rule, a.opts), untilDeadline), Group: cl.group})
	}
	return line.Call{
		Charges: a.take.Charges, Terms: terms, Start: a.start,
		Priority: a.take.Priority, Weight: int64(max(a.opts.weight, 1)), Arrival: a.arrival, Version: a.set.version,
	}
}

func (a *admission) pastDeadline() bool {
	deadline, ok := a.ctx.Deadline()
	return ok && time.Until(deadline) <= 1
}
