package hint

import (
	"cmp"
	"math"
	"net/http"
	"time"
)

// Figures that stand for no number.
const (
	unknown   = -1 // missing or malformed
	unlimited = -2 // a limit that the provider gave as a negative number
)

// A quota is one allowance as a response reports it.
type quota struct {
	left   float64 // or unknown
	limit  float64 // or unknown, or unlimited
	reset  reset
	window time.Duration // as in Count
	calls  bool          // left is in the unit of the rule that reads it
}

// exists reports whether the provider enforces the quota. Some gateways send
// the headers regardless, with a limit of -1 or 0. On a refusal, though, a limit
// of 0 is how others say that nothing is allowed for now.
func (q quota) exists(status int) bool {
	return q.limit != unlimited && (q.limit != 0 || status >= http.StatusBadRequest)
}

func (q quota) count() Count {
	return Count{
		Known: true, Remaining: whole(q.left), Limit: whole(q.limit),
		HasReset: q.reset.known, ResetIn: q.reset.in, Coarse: q.reset.coarse,
		Guessed: q.reset.guessed, Window: q.window,
	}
}

// whole rounds n down, except that a fraction of one is still some room.
func whole(n float64) int64 {
	switch {
	case n <= 0:
		return 0
	case n >= math.MaxInt64:
		return math.MaxInt64
	}
	return max(1, int64(n))
}

// A tally folds quotas together. The order in which they come does not matter.
type tally struct {
	following bool // a rule has named the header, so its count needs no reset

	tightest   Count
	anySpent   bool  // some quota has nothing left until a time still to come
	otherSpent reset // the latest reset of a spent quota of another unit
	uncounted  reset // the latest reset of a quota with no count
}

func (p *reply) add(q quota) {
	if !q.exists(p.status) {
		return
	}
	if q.left == 0 && q.reset.in > 0 {
		p.anySpent = true
	}
	switch {
	case q.left == unknown:
		p.uncounted = later(p.uncounted, q.reset)
	case !q.calls:
		if q.left == 0 {
			p.otherSpent = later(p.otherSpent, q.reset)
		}
	case q.reset.known || p.following:
		if c := q.count(); !p.tightest.Known || compareRoom(c, p.tightest) < 0 {
			p.tightest = c
		}
	}
}

// compareRoom orders counts by how much they bind, the tightest first.
func compareRoom(a, b Count) int {
	return cmp.Or(
		falseFirst(a.ended(), b.ended()),
		cmp.Compare(a.Remaining, b.Remaining),
		cmp.Compare(b.ResetIn, a.ResetIn),
		falseFirst(b.Coarse, a.Coarse),
		falseFirst(a.Guessed, b.Guessed),
		cmp.Compare(b.Window, a.Window),
		cmp.Compare(b.Limit, a.Limit),
	)
}

// ended reports whether the count's window is surely over.
func (c Count) ended() bool { return c.HasReset && c.ResetIn == 0 && !c.Coarse }

func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
