package learn

import "github.com/httpquota/httpquota/internal/engine"

// A Rule is what the user declared.
type Rule struct {
	Limited  bool          // it declares a limit in time or slots, so the bucket does not slow-start it
	Window   engine.Micros // its longest window, or 0
	Size     int64         // that limit's n or burst, or 0
	PerDay   int64         // the refill declared by a TokenBucket or Paced, or 0
	Settles  bool          // a call's cost is an estimate until its response has been read
	MaxPause engine.Micros // no header may hold the bucket for longer
}

// An Outcome is what the provider did with a call.
type Outcome uint8

// The outcomes. Unknown is no reply, a 5xx, an ignored reply, or a refusal
// that another rule's count explains.
const (
	Unknown Outcome = iota
	Accepted
	Refused
)

// A Count is what a reply says is left of the quota.
type Count struct {
	Known     bool
	Remaining int64 // may be 0; in the rule's unit
	Limit     int64 // 0 if not reported
	HasReset  bool
	ResetIn   engine.Micros // from the reply's arrival; 0 with HasReset means already past
	Coarse    bool          // the reset was an absolute time in whole seconds, so it may be up to 1 s early
	Trusted   bool          // it came from the user's Verdict.Remaining, so MaxPause does not cap it
	Cached    bool          // the reply's Date is old: it may lower the count, never raise it
}

// A Reply is the end of one call. Its times are on the bucket's clock.
type Reply struct {
	Admitted, Came engine.Micros

	Cost  int64 // of the call
	Total int64 // the bucket's running total just after this call's admission
	Free  int64 // what the declared limits had left after this call; huge if there are none

	// Recent is the part of Total, this call aside, that was admitted within
	// about the last 50 ms: the calls that this one may have overtaken.
	Recent int64

	Outcome Outcome
	Pause   engine.Micros // how long a refusal pauses the bucket from Came, which the bucket enforces itself
	Count   Count
}
