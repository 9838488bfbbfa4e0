package learn

import "github.com/httpquota/httpquota/internal/engine"

// shortSpan is the longest reset that is no use to wait for: it is rounded to a
// second, which is too much of it.
const shortSpan = 3 * second

// A count is the provider's count as all replies together tell it.
//
// Calls overtake one another, so no one reply says which of them the provider
// has seen. The replies to calls that were on their way together form a round.
// The lowest count of a round has seen every call that was answered in it, so
// that count plus the cost known to have arrived is what the total may reach.
type count struct {
	left    int64 // the lowest count of the round
	arrived int64 // no more than the part of the total that left has seen
	base    int64 // the calls up to this total are in arrived, answered or not

	round      engine.Micros // when the round's first reply came
	roundTotal int64         // the total then
	at         engine.Micros // when its latest call was admitted
	seen       int64         // the total when the latest count came
	unsure     engine.Micros // until when unanswered calls may be all that hides room

	// From the reply that gave left.
	trip     engine.Micros
	resetIn  engine.Micros
	hasReset bool
	refused  bool

	size int64         // the reported limit, or the highest count
	span engine.Micros // the longest reset

	resets engine.Micros // the reset, taken at its word
	opens  engine.Micros // when the reset is surely over
	late   engine.Micros // by how much resets have proved early

	roundsDown bool // a refusal has named a wait of zero, so every wait may be a second short

	chargedLate bool // see watchLateness

	passed  bool          // a reset has been seen to pass
	carried bool          // the last one did not give the whole quota back
	opened  engine.Micros // if it did, when the first call after it arrived
}

func (c *count) known() bool { return c.round > 0 }
func (c *count) short() bool { return c.span <= shortSpan }
func (c *count) used() int64 { return max(c.size-c.left, 0) }

// supply is what the bucket's total may reach before anything refills.
func (c *count) supply() int64 { return c.left + c.arrived }

// earliest is the soonest that the reset can be, however it was rounded.
func (c *count) earliest() engine.Micros { return c.resets - c.trip - 2*second }

// sameReset reports whether a reply's reset differs from the standing one by no
// more than rounding and delay explain. Short resets cannot be told apart.
func (c *count) sameReset(r Reply) bool {
	resets := r.Came + r.Count.ResetIn
	return !c.short() && resets > c.resets-second-c.trip && resets < c.resets+second+r.Came-r.Admitted
}

// expects reports whether a reply shows just the count that was foreseen, with
// most of the quota left and the reset far off.
func (c *count) expects(r Reply, total int64) bool {
	return c.sameReset(r) && r.Came < c.earliest() && r.Count.Remaining+r.Total == c.supply() && 2*(c.supply()-total) > c.size
}

// hear takes in a reply with a count, given how fast counts refill. It reports
// whether that count now stands.
func (c *count) hear(r Reply, total int64, refill float64) bool {
	if r.Count.Cached && r.Count.Remaining > c.left && r.Came < c.resets {
		return false
	}
	// Only a call that left after the round began has surely seen all that it had.
	fresh := !c.known() || r.Admitted > c.round || r.Admitted == c.round && r.Total-r.Cost >= c.roundTotal
	unanswered := total - c.arrived
	c.arrive(r, total, fresh)
	c.span = max(c.span, r.Count.ResetIn)
	c.size = max(c.size, r.Count.Remaining+r.Cost)
	if r.Count.Limit > 0 {
		c.size = max(r.Count.Limit, r.Count.Remaining)
	}

	stands := fresh || c.lower(r, refill)
	if fresh {
		c.watchReset(r, unanswered)
		c.left, c.round, c.roundTotal = r.Count.Remaining, r.Came, total
	}
	if stands {
		c.takeReset(r, refill)
	}
	c.seen, c.unsure = total, 0
	if c.left > 0 && c.supply() <= total {
		c.unsure = r.Came + max(2*c.trip, 3*second)
	}
	return stands
}

// arrive notes that a call has arrived, and so have those well before it.
func (c *count) arrive(r Reply, total int64, fresh bool) {
	if r.Total > c.base {
		c.arrived += r.Cost
	}
	if sure := r.Total - r.Recent; sure > c.arrived {
		c.arrived, c.base = sure, sure
	}
	if fresh || r.Admitted > c.at { // refunds may have lowered the total
		c.arrived, c.base = min(c.arrived, r.Total), min(c.base, r.Total)
	}
	c.arrived = min(c.arrived, max(total, r.Total)) // the total may not have its settlement yet
}

// lower takes a count of the current round if it is the lowest, allowing for
// refill. It reports whether the reply's reset should stand too.
func (c *count) lower(r Reply, refill float64) bool {
	if r.Count.HasReset && !c.short() && r.Came+r.Count.ResetIn < c.earliest() {
		return false // it tells of a window that has ended
	}
	gained := int64(max(min(refill*seconds(r.Admitted-c.at), plenty), -plenty))
	if r.Count.Remaining > c.left+gained {
		if r.Admitted > c.at {
			c.left, c.at = min(c.left+gained, r.Count.Remaining), r.Admitted
		}
		return false
	}
	c.left = r.Count.Remaining - min(gained, 0)
	return r.Admitted >= c.at-second
}

// watchReset learns from the first reply of a round what resets are worth.
func (c *count) watchReset(r Reply, unanswered int64) {
	switch {
	case c.sameReset(r):
		if r.Outcome == Refused && r.Admitted >= c.opens {
			c.late = min(2*c.late+second/4, second)
			c.roundsDown = c.roundsDown || r.Count.HasReset && r.Count.ResetIn == 0 && !r.Count.Coarse
		}
	case !c.known() || r.Admitted <= c.earliest():
		c.opened = 0
	case r.Count.Remaining+unanswered >= c.size-c.size/10:
		c.passed, c.carried, c.opened = true, false, min(r.Came, r.Admitted+2*jitter)
		c.late -= c.late / 32
	default:
		c.passed, c.carried, c.opened = true, true, 0
	}
}

// takeReset works out from a reply how long its count holds.
func (c *count) takeReset(r Reply, refill float64) {
	resets := r.Came + r.Count.ResetIn
	if c.sameReset(r) {
		resets = min(resets, c.resets)
	}
	c.at, c.trip = max(c.at, r.Admitted), r.Came-r.Admitted
	c.hasReset, c.resetIn, c.refused = r.Count.HasReset, r.Count.ResetIn, r.Outcome == Refused
	if c.roundsDown {
		c.late = second
	}
	c.resets, c.opens = resets, resets+c.late
	if r.Count.Coarse {
		c.opens = resets + second
		if c.opened == 0 && !c.short() && r.Count.Limit > 0 {
			// The old window may still weigh on the new one: let one call of it fade.
			c.opens += min(c.span/engine.Micros(r.Count.Limit), second)
		}
	}
	if c.opened > 0 {
		// A window ends no later than its length after a call that it counted.
		length := (c.span + second - 1) / second * second
		c.opens = min(c.opens, max(c.opened+length+c.late, resets-c.trip-second))
	}
	if c.refused && r.Pause > 0 && (refill == 0 || c.short()) {
		c.opens = r.Came + r.Pause
	}
}
