package httpquota

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync/atomic"
	"time"
)

// An Event is something that a Limiter did or learned, for [Config.OnEvent].
// It holds no key value. Its context is the call's, or the background's for
// EventPaced and the store's events.
type Event struct {
	Kind     EventKind
	Rule     string // empty for the store's events
	Duration time.Duration
	Err      error

	// Cost is the call's cost under Rule, for a call that is admitted or refused.
	Cost int

	// Fallback reports that the store was failing, and [Config.OnStoreError] decided the call.
	Fallback bool
}

// An EventKind says what an [Event] is. Later releases may add kinds.
type EventKind string

const (
	// EventAdmitted comes for each rule of an admitted call.
	EventAdmitted EventKind = "admitted"

	// EventRefused comes once for a call that failed with Err, which is a
	// *QuotaError, ErrStoreUnavailable or ErrCostTooHigh.
	EventRefused EventKind = "refused"

	// EventShadowRefused comes in place of EventAdmitted for a Shadow rule that
	// would have held the call back with Err.
	EventShadowRefused EventKind = "shadow_refused"

	// EventWaitStarted comes when a call starts to wait for Rule.
	EventWaitStarted EventKind = "wait_started"

	// EventWaitEnded follows each EventWaitStarted, with the same Rule, after
	// Duration. Err is nil if the call was admitted.
	EventWaitEnded EventKind = "wait_ended"

	// EventThrottled comes when the provider answers a limited call with 429.
	EventThrottled EventKind = "throttled"

	// EventPaused comes when a response asks for a pause of Duration, which is
	// zero if it names no time and the bucket backs off.
	EventPaused EventKind = "paused"

	// EventPaced comes when a bucket of Rule learns a pace, or that changes by more
	// than a tenth. Duration is the time that the pace allows for a cost of 1.
	EventPaced EventKind = "paced"

	// EventStoreCall comes for each round trip to Redis, which took Duration
	// and may have failed with Err. One round trip decides many calls.
	EventStoreCall EventKind = "store_call"

	// EventStoreDown comes once when Redis starts failing with Err.
	EventStoreDown EventKind = "store_down"

	// EventStoreUp comes once when Redis works again.
	EventStoreUp EventKind = "store_up"
)

// A reporter sends a Limiter's events and log lines.
type reporter struct {
	log     *slog.Logger // may be nil
	onEvent func(context.Context, Event)
}

func (r *reporter) emit(ctx context.Context, e Event) {
	if r.onEvent == nil {
		return
	}
	defer func() {
		if p := recover(); p != nil && r.log != nil {
			r.log.ErrorContext(ctx, "httpquota: OnEvent panicked", "panic", p, "stack", string(debug.Stack()))
		}
	}()
	r.onEvent(ctx, e)
}

// refused tells of a refusal. It fills in the event's Kind and Rule.
func (r *reporter) refused(ctx context.Context, rule *rule, e Event) {
	message := "httpquota: call refused"
	if e.Kind, e.Rule = EventRefused, rule.Name; rule.Shadow {
		e.Kind, message = EventShadowRefused, "httpquota: shadow rule would have refused a call"
	}
	r.emit(ctx, e)
	r.warn(ctx, &rule.logs.refusals, message, rule, e.Err)
}

func (r *reporter) skipped(ctx context.Context, rule *rule, err error) {
	r.warn(ctx, &rule.logs.skips, "httpquota: shadow rule could not count a call", rule, err)
}

func (r *reporter) warn(ctx context.Context, sampler *logSampler, message string, rule *rule, err error) {
	if r.log == nil {
		return
	}
	if unlogged, ok := sampler.pass(); ok {
		r.log.WarnContext(ctx, message, "rule", rule.Name, "error", err, "unlogged", unlogged)
	}
}

func (r *reporter) paced(rule string, perCost time.Duration) {
	r.emit(context.Background(), Event{Kind: EventPaced, Rule: rule, Duration: perCost})
}

func (r *reporter) strayVerdict(ctx context.Context, rule *rule, on string) {
	if r.log != nil && !rule.logs.strayVerdict.Swap(true) {
		r.log.WarnContext(ctx, "httpquota: a verdict names a rule that does not match the call; the reply is taken as usual",
			"rule", rule.Name, "on", on)
	}
}

func (r *reporter) paused(ctx context.Context, rule *rule, status int, d time.Duration) {
	r.emit(ctx, Event{Kind: EventPaused, Rule: rule.Name, Duration: d})
	if r.log == nil {
		return
	}
	if unlogged, ok := rule.logs.pauses.pass(); ok {
		r.log.WarnContext(ctx, "httpquota: provider asked for a pause", "rule", rule.Name, "status", status, "pause", d, "unlogged", unlogged)
	}
}

func (r *reporter) missingKey(ctx context.Context, rule *rule, key Key) {
	if r.log != nil && !rule.logs.missingKey.Swap(true) {
		r.log.WarnContext(ctx, "httpquota: a call has no value for a partition key; all such calls share one bucket",
			"rule", rule.Name, "key", key.String())
	}
}

func (r *reporter) unreadableRequest(ctx context.Context, rule *rule, err error) {
	if r.log != nil && !rule.logs.unreadableRequest.Swap(true) {
		r.log.WarnContext(ctx, "httpquota: could not read a request's body; such calls get no key value or estimate from it",
			"rule", rule.Name, "error", err)
	}
}

func (r *reporter) unreadableResponse(ctx context.Context, rule *rule, err error) {
	if r.log != nil && !rule.logs.unreadableResponse.Swap(true) {
		r.log.WarnContext(ctx, "httpquota: could not read the usage in a response's body; such calls keep their estimate",
			"rule", rule.Name, "error", err)
	}
}

func (r *reporter) storeCall(took time.Duration, err error) {
	r.emit(context.Background(), Event{Kind: EventStoreCall, Duration: took, Err: err})
}

func (r *reporter) storeHealth(err error) {
	kind := EventStoreDown
	switch {
	case err == nil:
		kind = EventStoreUp
		if r.log != nil {
			r.log.Info("httpquota: store is back")
		}
	case r.log != nil:
		r.log.Error("httpquota: store is down", "error", err)
	}
	r.emit(context.Background(), Event{Kind: kind, Err: err})
}

// ruleLogs keep a rule from flooding the log.
type ruleLogs struct {
	refusals, pauses, skips  logSampler
	missingKey, strayVerdict atomic.Bool

	unreadableRequest, unreadableResponse atomic.Bool
}

// A logSampler passes one log line in ten seconds, and counts the rest.
type logSampler struct {
	next     atomic.Pointer[time.Time]
	unlogged atomic.Int64
}

func (t *logSampler) pass() (unlogged int64, ok bool) {
	next := t.next.Load()
	if (next == nil || time.Until(*next) <= 0) && t.next.CompareAndSwap(next, new(time.Now().Add(10*time.Second))) {
		return t.unlogged.Swap(0), true
	}
	t.unlogged.Add(1)
	return 0, false
}
