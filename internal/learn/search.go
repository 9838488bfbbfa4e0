package learn

import (
	"math"

	"github.com/httpquota/httpquota/internal/engine"
)

// slowest is the fewest calls a second that a learned pace allows.
const slowest = 1.0 / 60

// search finds a pace from refusals alone.
//
// A run is the calls from one refusal to the next. What it had accepted, over
// all its time, is no more than the provider's rate, and the pace at which it
// was refused is more. The next run starts at the lower bound, climbs quickly
// to most of the way up, lingers there, and then grows ever faster in case the
// provider allows more than it did. Left alone, it grows until it binds nothing.
type search struct {
	runs   int64 // how many have ended
	closed int64 // episodes of refusals since a call was last accepted
	held   int64 // the burst that the provider has been seen to take
	cost   float64
	last   engine.Micros // when the latest reply came

	// The run that ended last.
	began, resumed engine.Micros // the refusal before it, and the end of that one's pause
	ended, resume  engine.Micros // the same for its own refusal
	from, to, lost int64         // the totals at its ends, and the cost refused
	was            float64       // the pace at which it was refused, or 0
}

// hear takes in a reply that is no refusal, or one that a count explains.
func (s *search) hear(r Reply) {
	switch {
	case s.runs == 0 && r.Admitted > s.last+recall/2:
		s.began, s.resumed, s.from = r.Admitted, r.Admitted, r.Total-r.Cost-r.Recent
	case r.Admitted <= s.ended:
		s.to = max(s.to, r.Total)
	case r.Outcome == Accepted:
		s.closed = 0
	}
	s.last = r.Came
}

// refused takes in a refusal that pauses the bucket until resume. first is set
// if it begins an episode.
func (s *search) refused(rule Rule, r Reply, first bool, resume engine.Micros, total int64, cost float64) {
	if s.runs == 0 {
		s.hear(r)
		if rule.Window > 0 { // plain replies went unheard, but the limit has counted them
			s.from, s.began = r.Total-max(rule.Size-r.Free, r.Cost), r.Admitted
		}
	}
	if first || s.runs == 0 {
		if s.closed == 0 {
			s.endRun(r)
		}
		s.closed++
	}
	s.to, s.lost = max(s.to, total), s.lost+r.Cost
	s.resume, s.last, s.cost = resume, r.Came, cost
	if s.runs == 1 {
		s.held = int64(s.accepted() * min(5/seconds(max(s.ended-s.began, 1)), 1))
		s.began = min(s.began, resume-rule.Window)
	}
}

func (s *search) endRun(r Reply) {
	if s.runs > 0 {
		was := 0.0
		if s.pacing() {
			was = s.pace(r.Admitted)
		}
		s.began, s.resumed, s.from, s.was = s.ended, s.resume, s.to, was
	}
	s.ended, s.lost = r.Came, 0
	s.runs++
}

func (s *search) accepted() float64 { return max(float64(s.to-s.from-s.lost), s.cost, 1) }

// pacing reports whether there is a pace to go by. The first run spent what had
// piled up, which says little unless that was many calls and its pause was long.
// While the provider refuses everything, single calls are enough to ask it.
func (s *search) pacing() bool {
	return s.closed < 2 && (s.runs > 1 || s.resume-s.ended > 2*second && s.accepted() >= 8*s.cost)
}

// faded reports whether the search has stopped mattering.
func (s *search) faded(now engine.Micros) bool {
	if !s.pacing() {
		return s.closed == 0
	}
	_, most := s.bounds()
	return s.pace(now) > 1000*most
}

// bounds returns the rates between which the provider's lies.
func (s *search) bounds() (least, most float64) {
	if s.runs == 1 {
		least = s.accepted() / seconds(max(s.resume-s.began, second))
		return least, 1.1 * least
	}
	least = s.accepted() / seconds(max(s.ended-s.began, jitter))
	sent := max(float64(s.to-s.from), s.accepted()) / seconds(max(s.ended-s.resumed, jitter))
	most = min(2*sent, 8*least) // it was doubling, and so ended at twice its average
	if s.was > 0 {
		most = min(s.was, 4*sent)
	}
	return min(least, most), most
}

func (s *search) pace(now engine.Micros) float64 {
	least, most := s.bounds()
	// Time passes more slowly where calls are few or pauses long, since each
	// refusal then costs more. It passes faster while the bounds are far apart.
	unit := max(1, min(13*s.cost/math.Sqrt(least*most), 15), seconds(s.resume-s.ended)/8)
	t, doubt := seconds(max(now-s.resume, 0))/unit, math.Log(most/least)
	climb := 0.75 * doubt * t / (t + 1.5)
	if s.runs > 1 && s.was == 0 {
		doubt = max(doubt, 3) // it was a burst that was refused, and no pace has been yet
	}
	x := t * (1 + 4*doubt) / 40
	growth := 0.03*x*x*x + 0.003*math.Pow(x, 8)
	return max(0.98*least*math.Exp(min(climb+growth, 20)), slowest*s.cost)
}
