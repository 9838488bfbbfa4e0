package learn

import "github.com/httpquota/httpquota/internal/engine"

// probes is how many calls are held back, and sent apart, to see whether a count refills.
const probes = 2

// refill is how a count with a distant reset grows back before that reset.
//
// A fixed window's does not. A bucket's reset means "full again", and so gives
// the rate. A weighted counter's rate has to be measured.
type refill struct {
	rate float64

	// A bucket shows itself by a reset that moves later as its count falls.
	signs        int64
	used         int64         // at the reply that the next is compared with
	soon, latest engine.Micros // the bounds of that reply's time to reset
	gentle       bool          // its room is no longer spent at once

	// The start of the measurement under way.
	supply int64
	at     engine.Micros
	resets engine.Micros
	misses int64 // times in a row that an expected refill did not come

	reserve float64       // what waiting calls leave unspent, to absorb errors
	raised  engine.Micros // calls admitted before this say nothing of the reserve
}

func (f *refill) bucket() bool { return f.signs >= 2 }

// hear takes in a count that now stands, and the one before it.
func (f *refill) hear(r Reply, before, c *count, cost float64) {
	if !c.hasReset {
		return
	}
	f.watchReset(c)
	if c.short() {
		return
	}
	used := float64(c.used())
	if f.bucket() {
		if c.resetIn > 2*second {
			least, most := used/seconds(c.resetIn+c.trip+second/2), (used+cost)/seconds(c.resetIn-second)
			f.rate = min(max(f.rate, least), most)
		}
		c.opened = 0
		f.gentle = f.gentle && (r.Admitted < before.resets || before.resetIn <= 2*second) // a rest has filled it
		return
	}

	passed := before.known() && c.at > before.earliest() && c.resets > before.resets+second+c.trip
	backSooner := c.refused && r.Pause > 0 && r.Pause+2*second < c.resetIn
	switch {
	case passed && c.opened > 0:
		f.rate, f.at = 0, 0
	case f.rate == 0 && f.misses < 2 && (passed && float64(c.left) < float64(c.size)/10+probes*cost || backSooner || f.signs > 0):
		// What is used does not seem to wait for the reset, and there is no room
		// to find out. Guess that it fades evenly.
		f.rate, f.at = min(used/seconds(max(c.resetIn+c.trip, second)), float64(c.size)/seconds(c.span)), 0
	case passed:
		f.at = 0
	}
	f.keepReserve(r, before, c, cost)
	f.measure(r, c, cost)
}

// watchReset counts the signs of a bucket.
func (f *refill) watchReset(c *count) {
	used := c.used()
	switch later := c.resetIn - f.latest; {
	case f.latest == 0:
	case later >= 2*second:
		if used > f.used && 2*float64(used-f.used) >= float64(used)*float64(later)/float64(c.resetIn) {
			f.signs = min(f.signs+1, 4)
		} else if !f.bucket() {
			f.signs = 0
		}
	case c.resetIn+c.trip <= f.soon-2*second:
		if !f.bucket() || used >= f.used && c.left > 0 {
			f.signs = max(f.signs-2, 0)
		}
	case used >= f.used && c.trip >= (f.latest-f.soon)/2:
		return // too close to tell, and no better to compare with
	}
	f.used, f.soon, f.latest = used, c.resetIn, c.resetIn+c.trip+1
}

// measure corrects the rate by how the supply grows between two resets.
func (f *refill) measure(r Reply, c *count, cost float64) {
	enough := 6 * cost // for rounding to matter little
	if c.refused {
		f.supply += r.Cost // the total has it, but the provider does not
		enough = cost
	} else if f.rate == 0 {
		enough /= 2
	}
	span := c.at - f.at
	gain, due := float64(c.supply()-f.supply), f.rate*seconds(span)
	mayHaveReset := c.at > f.resets-2*second && c.resets > f.resets+second
	switch {
	case f.at == 0 || f.rate == 0 && (mayHaveReset || gain < -enough && span > second):
	case span < second/2: // a supply is a lower bound, so the highest is the best
		f.supply = max(f.supply, c.supply()-int64(min(due, plenty)))
		return
	case span < second || max(gain, due) < enough:
		return
	case c.resets < f.resets+second && gain < due/4:
		f.rate = 0
		f.misses++
	default:
		slope := max(gain/seconds(span), 0)
		if f.rate > 0 {
			slope, f.misses = f.rate+(slope-f.rate)/4, 0
		}
		f.rate = min(slope, float64(c.used())/seconds(max(c.resetIn-second, second)), 1.1*float64(c.size)/seconds(c.span))
	}
	f.supply, f.at, f.resets = c.supply(), c.at, c.resets
}

// keepReserve grows the reserve when the count eats into it, and otherwise lets
// it shrink: on a weighted counter, all of it is quota unused.
func (f *refill) keepReserve(r Reply, before, c *count, cost float64) {
	if f.rate <= 0 {
		return
	}
	least := max(cost, float64(c.size)/100)
	f.reserve = max(f.reserve*(1-min(seconds(c.at-before.at)/seconds(c.span)/8, 1)), least)
	eaten := c.refused || float64(c.left) < f.reserve/2-0.5 && c.left < before.left
	switch {
	case f.raised == 0:
		f.raised = r.Came + micros(f.reserve/f.rate)
	case eaten && r.Admitted > f.raised:
		f.reserve = min(1.5*f.reserve, max(float64(c.size)/8, least))
		f.raised = r.Came + micros(f.reserve/3/f.rate)
	}
}
