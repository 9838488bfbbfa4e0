package learn

import "github.com/httpquota/httpquota/internal/engine"

// widest is the number of calls at once past which a start holds nothing back.
const widest = 1024

// start bounds the calls on their way while nothing is known. Each accepted
// call makes room for two, so their number doubles with each round of replies.
type start struct {
	ceiling int64 // what the total may reach; zero before the first reply
}

func (s *start) hear(r Reply) {
	step := max(r.Cost, 1)
	s.ceiling = max(s.ceiling, r.Total) + step
	if r.Outcome == Accepted {
		s.ceiling += step
	}
	if (s.ceiling-r.Total)/step > widest {
		s.ceiling = r.Total + plenty
	}
}

func (s *start) teach(l *engine.Lesson, now engine.Micros, total int64) {
	l.Pace = engine.Allowance{Ceiling: s.ceiling, From: now, PerDay: int64(engine.Day / engine.StartGap), Burst: plenty, Until: now + 2*recall}
	if s.ceiling == 0 {
		l.Pace.Ceiling, l.Pace.Burst = total+1, 1
	}
	l.KeepRoom, l.MostDebt, l.Learned = false, 0, 0
}
