// Package engine says what a decision is, with no I/O.
package engine

// A Lesson is what a replica has learned from the provider, in the form that a
// bucket enforces. All times are on the bucket's clock.
type Lesson struct {
	// Count binds every call: one goes if its whole cost, or Burst if that is
	// less, fits the room.
	Count Allowance

	// Pace binds only the calls that may wait and whose replies the rule hears:
	// one goes if there is any room at all, whatever it costs.
	//
	// While no Pace binds a rule without limits, the bucket gives itself one that
	// lets a single call go, and another every StartGap.
	Pace Allowance

	// KeepRoom makes Pace start from the room that the standing pace has, if one
	// binds, in place of its own Ceiling and From.
	KeepRoom bool

	// MostDebt is how far below zero the room of Pace may be when the lesson is stored.
	MostDebt int64

	// Unsure is a time until which replies on their way may make room. Lines
	// then ask again soon, and no call is refused for the length of its wait.
	Unsure Micros

	Resets  Micros // when the provider's count resets; Status shows Count until then
	Learned int64  // the pace that Status shows while Pace binds, for each day; or zero
	Ends    Micros // when the bucket may forget the lesson

	// Notes are the learner's own: printable ASCII without ';'.
	Notes string
}

// StartGap is how long a rule that knows nothing waits for a reply before it sends another call.
const StartGap = 5 * Second
