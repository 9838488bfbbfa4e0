package learn

import "github.com/httpquota/httpquota/internal/engine"

// longestSteered is the longest window that is steered by its low points. With
// longer ones each correction would come too late.
const longestSteered = 15 * second

// steer holds an even pace that keeps the count's low point just above zero.
//
// It needs no reset and suits every kind of limiter: what stays unspent through
// a whole window is spare, and a low point that sinks shows an excess.
type steer struct {
	pace     float64 // zero until the count has run out
	floor    float64 // the least that the latest refusals may leave of it
	boost    float64 // multiplies the steps while the count stays nearly full
	margin   float64 // grows with each refusal; frequent ones raise the low point to aim for
	measured bool

	restarted engine.Micros // when calls last started again with no room
	resume    engine.Micros // calls admitted from then on went at this pace
	span      engine.Micros // the window that the pace was chosen for

	// The period under way, which is a little longer than a window.
	from          engine.Micros
	total         int64 // at from
	first, low    int64 // its first and lowest counts
	replies, full int64 // how many counts it had, and how many showed all the quota there

	lastLow int64 // the low point of the period before, or -1
	idle    int64 // periods in a row in which the pace was not needed
}

// begin starts at a pace that is safe if the whole quota returns in each window.
func (v *steer) begin(r Reply, c *count) {
	v.span = max(c.span, second)
	v.pace = 0.92 * float64(max(c.size, 1)) / seconds(v.span)
	if !c.hasReset {
		v.pace /= 10
	} else if r.Count.Coarse && !c.short() {
		v.span += second
		v.pace *= seconds(c.span) / seconds(v.span) / 0.92
	}
	v.floor, v.boost = v.pace, 4
	v.restart(r.Came + r.Pause)
}

func (v *steer) restart(at engine.Micros) {
	v.restarted, v.resume, v.from, v.lastLow = at, at, 0, -1
}

// bucket reports whether more passes than any window of this size would allow.
func (v *steer) bucket(c *count) bool {
	return v.pace*seconds(max(c.span, second)) > 1.2*float64(c.size)
}

// hear takes in a reply with a count. first is set if it begins an episode of refusals.
func (v *steer) hear(r Reply, first bool, c *count, cost float64) {
	if c.span > v.span && !v.measured {
		v.pace, v.span = v.pace*seconds(v.span)/seconds(c.span), c.span
	}
	if r.Free < r.Cost {
		v.idle = 0 // calls are waiting, if for the declared limits
	}
	if r.Outcome == Refused {
		v.cut(r, first, c)
		return
	}
	if r.Admitted < v.resume || r.Count.Cached {
		return
	}
	left := r.Count.Remaining
	if v.from == 0 {
		v.from, v.total, v.first, v.low, v.replies, v.full = r.Admitted, r.Total, left, left, 0, 0
	}
	v.low = min(v.low, left)
	v.replies++
	if left+r.Cost >= c.size {
		v.full++
	}
	period, sent := r.Admitted-v.from, float64(r.Total-v.total)
	if period >= max(c.span, v.span)+second/4 && (sent >= 3*cost || period >= 10*second) {
		v.correct(sent/seconds(period), seconds(r.Came-v.from), c, cost)
		if v.pace > 0 {
			v.from, v.resume = 0, r.Came
		}
	}
}

// cut lowers the pace by the excess that a refused call shows.
func (v *steer) cut(r Reply, first bool, c *count) {
	if first && r.Admitted >= v.resume {
		bucket := v.bucket(c)
		v.floor, v.boost = v.pace/2, 1
		v.pace *= 0.95
		v.margin += float64(r.Cost) / 2
		if !bucket && !r.Count.Coarse && r.Count.ResetIn == 0 {
			v.span = c.span + second // resets are rounded down, so windows are longer than they say
		}
		if bucket && v.from > 0 && r.Admitted > v.from+2*jitter {
			v.pace = min(v.pace, float64(r.Total-v.total-v.first)/seconds(r.Admitted-v.from))
			v.floor = max(v.floor, 0.9*v.pace)
		}
	}
	excess := float64(r.Cost) / seconds(max(r.Came-r.Admitted, second/2))
	v.pace = max(v.pace-min(excess, v.pace/25), v.floor, slowest)
	v.restart(max(min(c.opens, c.resets+second), r.Came+r.Pause, v.resume))
}

// correct ends a period in which calls went at the rate sent. cycle is the
// seconds from one correction to the next.
func (v *steer) correct(sent, cycle float64, c *count, cost float64) {
	size := float64(c.size)
	// The low point must cover the calls that uneven delays can bunch together.
	target, damping := min(0.03*v.pace+0.01*size+max(v.margin-cost, 0), size/3), 0.5
	v.margin *= 0.97
	if v.bucket(c) {
		target, damping = max(target, (size-3*cost)/2), 0.9 // it loses nothing by that
	}
	spare := float64(v.low) - target
	if spare < 0 {
		spare = min(spare+cost/2, 0) // counts are whole, and targets are not
	}
	lastLow := v.lastLow
	v.lastLow = v.low
	if sent < 0.85*v.pace && spare >= 0 {
		if v.idle, v.lastLow = v.idle+1, -1; v.idle > 8 {
			*v = steer{}
		}
		return
	}

	step := 0.4 * spare / cycle
	if float64(v.low) >= 0.7*size || 3*v.full >= 2*v.replies {
		step = max(step, v.pace/100) * v.boost
		v.boost = min(v.boost*min(1+v.boost/4, 2), 100)
	} else {
		v.boost = 1
		if lastLow >= 0 {
			step += damping * float64(v.low-lastLow) / cycle
		} else if !v.bucket(c) {
			step = min(step, 0) // a window that began in a pause ends with room to spare
		}
	}
	v.pace = min(max(min(v.pace, 1.05*sent)+step, v.pace/2, slowest*cost), 1.6*v.pace)
	v.measured, v.idle = true, 0
}
