package learn

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/httpquota/httpquota/internal/engine"
)

const (
	ms    = engine.Millisecond
	today = 20_000*engine.Day + 300*ms
)

var (
	noLimits  = Rule{MaxPause: engine.Hour}
	perMinute = Rule{Limited: true, Window: engine.Minute, Size: 100, MaxPause: engine.Hour}
)

// A story plays the bucket's part: it admits calls, and keeps the latest lesson.
type story struct {
	*testing.T
	engine.Lesson
	rule   Rule
	now    engine.Micros
	total  int64
	stores int
}

func begin(t *testing.T, rule Rule) *story { return &story{T: t, rule: rule, now: today} }

// send admits n calls together.
func (s *story) send(n int) (calls []Reply) {
	for i := range int64(n) {
		s.total++
		free := int64(math.MaxInt64 / 2)
		if s.rule.Limited {
			free = s.rule.Size - s.total
		}
		calls = append(calls, Reply{Admitted: s.now, Cost: 1, Total: s.total, Recent: i, Free: free, Outcome: Accepted})
	}
	s.now += 20 * ms
	return calls
}

func (s *story) answer(r Reply, c Count) {
	r.Came, r.Count = s.now, c
	if l, ok := Learn(s.rule, s.Notes, s.total, []Reply{r}); ok {
		s.Lesson = l
		s.stores++
	}
}

// call sends one call that is answered with c, 100 ms after the last.
func (s *story) call(c Count) {
	s.now += 80 * ms
	s.answer(s.send(1)[0], c)
}

func (s *story) refuse(r Reply, pause engine.Micros, c Count) {
	r.Outcome, r.Pause = Refused, pause
	s.answer(r, c)
}

func (s *story) room() int64 { return s.Count.Ceiling - s.total }

func (s *story) want(what string, got, least, most float64) {
	s.Helper()
	if got < least || got > most {
		s.Errorf("%s: got %v, want %v to %v", what, got, least, most)
	}
}

func (s *story) wantRoom(n float64) { s.Helper(); s.want("room", float64(s.room()), n, n) }

func perSecond(perDay int64) float64 { return float64(perDay) / seconds(engine.Day) }

func left(n, limit int64, resetIn engine.Micros) Count {
	return Count{Known: true, Remaining: n, Limit: limit, HasReset: true, ResetIn: resetIn}
}

// until is a count that resets at a fixed time, rounded up to a second.
func (s *story) until(n, limit int64, at engine.Micros) Count {
	return left(n, limit, (at-s.now-100*ms+second-1)/second*second)
}

func TestBurstIsCountedOnceInWhateverOrder(t *testing.T) {
	for seed := range uint64(50) {
		s, random := begin(t, noLimits), rand.New(rand.NewPCG(seed, 0))
		s.call(left(139, 5000, engine.Hour))
		s.now += second
		calls, arrival := s.send(100), random.Perm(100)
		for _, i := range random.Perm(100) {
			s.answer(calls[i], left(138-int64(arrival[i]), 5000, engine.Hour-second))
			s.want("room while replies are due", float64(s.room()), -100, 39)
			if s.room() <= 0 && (s.Unsure <= s.now || s.Count.Until > s.now+5*second) {
				t.Fatalf("doubt alone holds calls for %v", (s.Count.Until - s.now).Duration())
			}
		}
		s.wantRoom(39)
		s.want("hold", seconds(s.Count.Until-s.now), 3598, 3600)
	}
}

func TestOnlyAFreshReplyToALaterCallRaisesACount(t *testing.T) {
	s := begin(t, noLimits)
	early := s.send(1)[0]
	s.call(left(3, 0, 30*second))
	s.answer(early, left(50, 0, 30*second))
	s.wantRoom(3)

	cached := left(50, 0, 30*second)
	cached.Cached = true
	s.call(cached)
	s.wantRoom(2)

	s.call(left(50, 0, 30*second))
	s.wantRoom(50)
}

func TestLateReplyFromAnEndedWindowIsPassedOver(t *testing.T) {
	s := begin(t, noLimits)
	s.call(left(1, 100, 5*second))
	last := s.send(1)[0]
	s.now += 6 * second
	s.call(left(99, 100, 60*second))
	s.answer(last, left(0, 100, 0))
	s.wantRoom(99)
}

func TestHowLongASpentCountHolds(t *testing.T) {
	coarse, trusted := left(0, 0, 30*second), left(0, 0, 3*engine.Hour)
	coarse.Coarse, trusted.Trusted = true, true
	for name, tt := range map[string]struct {
		count Count
		hold  engine.Micros
	}{
		"to its reset":              {left(0, 0, 30*second), 30 * second},
		"a reset in whole seconds":  {coarse, 31 * second},
		"past MaxPause":             {left(0, 0, engine.Forever), engine.Hour},
		"the user's own, past that": {trusted, 3 * engine.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			s := begin(t, perMinute)
			s.call(tt.count)
			s.wantRoom(0)
			s.want("hold", seconds(s.Count.Until-s.now), seconds(tt.hold), seconds(tt.hold))
			s.want("pace", seconds(s.Pace.Until-s.now), 0, seconds(engine.Hour))
		})
	}
}

func TestResetThatProvesEarlyIsWaitedOutNextTime(t *testing.T) {
	s := begin(t, noLimits)
	s.call(left(0, 10, 10*second))
	s.now = s.Count.Until
	s.refuse(s.send(1)[0], second, left(0, 10, 0))
	s.now += second
	s.call(left(0, 1, 10*second))
	s.want("hold", seconds(s.Count.Until-s.now), 10.2, 11)
}

func TestFixedWindowDoesNotRefill(t *testing.T) {
	s := begin(t, noLimits)
	for range 3 {
		ends := s.now + engine.Minute
		for n := int64(299); n >= 0; n-- {
			s.call(s.until(n, 300, ends))
			s.want("refill", float64(s.Count.PerDay+s.Learned), 0, 0)
		}
		s.want("hold", seconds(s.Count.Until-ends), 0, 1)
		s.now = s.Count.Until
	}
}

func TestBucketRefillsAtTheRateThatItsResetGives(t *testing.T) {
	s := begin(t, noLimits)
	for i, call := range s.send(60) {
		s.answer(call, left(59-int64(i), 60, engine.Micros(i/5+1)*second))
	}
	s.want("refill", perSecond(s.Count.PerDay), 4.5, 5.5)
	s.want("pace while it fills up", perSecond(s.Learned), 1, 2)
}

func TestCountThatLeavesOutCallsUnderWayLetsFewThrough(t *testing.T) {
	s := begin(t, Rule{Settles: true, MaxPause: engine.Hour})
	for i := range 3 {
		call := s.send(1)[0]
		s.total += 999
		call.Cost, call.Total = 1000, s.total
		s.answer(call, left(9000, 9000, 0))
		if s.KeepRoom != (i > 0) {
			t.Fatalf("reply %d: KeepRoom is %v, and only the first may give room", i, s.KeepRoom)
		}
		s.want("room", float64(s.Pace.Ceiling-s.total), 0, 9000)
		s.want("pace", perSecond(s.Learned), 150, 500)
	}
}

func TestWeightedCounterRefillsAfterItsReset(t *testing.T) {
	s := begin(t, noLimits)
	s.call(left(0, 300, 60*second))
	s.now += 61 * second
	s.call(left(4, 300, 59*second))
	s.want("first guess", perSecond(s.Count.PerDay), 4.5, 5)
	s.want("reserve", float64(s.Count.Ceiling-s.Pace.Ceiling), 1, 9)

	ends := s.now + 59*second
	for range 80 { // another program takes half
		s.now += 300 * ms
		s.call(s.until(4, 300, ends))
	}
	s.want("measured", perSecond(s.Count.PerDay), 2.3, 2.8)
}

func TestShortWindowsSettleOnAnEvenPace(t *testing.T) {
	s := begin(t, noLimits)
	s.call(left(0, 50, second))
	s.now += second
	for _, share := range []int64{50, 30, 50} { // what another program leaves
		var window engine.Micros
		var spent, refused int64
		for end := s.now + 40*second; s.now < end; {
			call := s.send(1)[0]
			if s.now/second != window {
				window, spent = s.now/second, 0
			}
			if spent++; spent > share {
				refused++
				s.refuse(call, 0, left(0, 50, second))
			} else {
				s.answer(call, left(share-spent, 50, second))
			}
			s.now = max(call.Admitted+gap(s.Pace.PerDay), s.Pace.From-20*ms)
		}
		s.want("pace", perSecond(s.Learned), 0.9*float64(share), float64(share))
		s.want("refusals", float64(refused), 0, 8)
	}
}

func TestDeclaredLimitThatTheCountBearsOutIsTrusted(t *testing.T) {
	s := begin(t, perMinute)
	for i, call := range s.send(100) {
		s.answer(call, left(99-int64(i), 100, 60*second))
	}
	s.want("hold", seconds(s.Count.Until-s.now), 57, 58)
	s.want("reset shown", seconds(s.Resets-s.now), 60, 60)
	s.want("pace", float64(s.Learned), 0, 0)
}

func TestStrayRefusalsTeachNothing(t *testing.T) {
	s := begin(t, perMinute)
	for range 3 {
		s.refuse(s.send(1)[0], second, Count{})
		s.want("pace", float64(s.Pace.Until), 0, 0)
		s.want("kept for", seconds(s.Ends-s.now), 0, 31)
		s.now += 32 * second
	}
}

func TestRepeatedRefusalsTeachAPaceThatThenGrows(t *testing.T) {
	s := begin(t, noLimits)
	s.refuse(s.send(1)[0], second, Count{})
	s.now += second
	for range 200 {
		s.call(Count{})
	}
	s.refuse(s.send(1)[0], second, Count{})
	s.want("pace", perSecond(s.Learned), 9, 10)
	s.want("lapses in", seconds(s.Pace.Until-s.now), 5, 120)

	for last := s.Learned; s.Learned > 0; last = s.Learned {
		s.now += second
		if s.call(Count{}); s.Learned > 0 && s.Learned < last || s.now > today+5*engine.Minute {
			t.Fatalf("with no refusal for %v the pace went from %d to %d", (s.now - today).Duration(), last, s.Learned)
		}
	}
}

func TestStartDoublesAndThenCostsNothing(t *testing.T) {
	s := begin(t, noLimits)
	for round := 1; round <= widest; round *= 2 {
		for _, call := range s.send(round) {
			s.answer(call, Count{})
		}
		if round < widest/2 {
			s.want("next round", float64(s.Pace.Ceiling-s.total), float64(2*round), float64(2*round))
		}
	}
	s.stores = 0
	for range 1000 {
		s.call(Count{})
		s.want("room", float64(s.Pace.Ceiling-s.total), 1e9, math.Inf(1))
		s.want("lapses in", seconds(s.Pace.Until-s.now), 30, 120)
	}
	s.want("lessons stored in 100 s", float64(s.stores), 1, 10)
}

func TestForeseenCountsAreSeldomStored(t *testing.T) {
	s := begin(t, noLimits)
	ends := s.now + engine.Hour
	for n := range int64(1000) {
		s.call(s.until(4999-n, 5000, ends))
	}
	s.wantRoom(4000)
	s.want("lessons stored in 100 s", float64(s.stores), 1, 12)
	s.call(s.until(3000, 5000, ends))
	s.wantRoom(3000)
}
