package httpquota

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
)

// A Limit is one constraint of a [Rule]. Choose the kind that the provider uses,
// or [Paced] if you know only its numbers. Counts run from 1 to a billion and
// times up to ten years; [New] reports any that do not.
type Limit struct {
	kind     engine.Kind
	n, burst int
	window   time.Duration
	unit     Unit
	location *time.Location
	even     bool // Paced
	clock    bool // a ClockWindow whose length is no Unit
}

// concurrency is no limit in time, so the store knows it as a rule's Slots.
const concurrency engine.Kind = 'n'

// Paced admits n in a window, evenly spread. Use it when you know a provider's
// numbers but not how it counts: a small bucket or a weighted counter refuses the
// burst that a window allows.
//
// It is a [SlidingWindow] with even spacing added, so it takes any cost up to n,
// and a change between the two keeps what was spent. To make up for round trips a
// call may go early by 50 ms, or a twentieth of the window if that is less. So
// after a rest, that much of the rate and one more call can go together.
func Paced(n int, window time.Duration) Limit {
	return Limit{kind: engine.Sliding, n: n, window: window, even: true}
}

// SlidingWindow admits at most n in any span of the given length, all at once if
// they are offered. That satisfies a provider with a fixed or rolling window, but
// not one with a small token bucket: if you do not know which it has, use [Paced].
//
// It is exact for n below 128. Above that it may count up to n/64 for up to
// window/64 too long, which keeps its size and cost independent of n.
func SlidingWindow(n int, window time.Duration) Limit {
	return Limit{kind: engine.Sliding, n: n, window: window}
}

// FixedWindow admits n in a window that opens at the first call, as GitHub's does.
//
// Sometimes it cannot know when the provider's window opened: after a call within
// the margin of the window's end, or when the first of several calls leaves late.
// It then acts as a SlidingWindow until one window has passed without a call.
func FixedWindow(n int, window time.Duration) Limit {
	return Limit{kind: engine.Fixed, n: n, window: window}
}

// CalendarWindow admits n in each second, minute, hour, day or month of the
// clock in loc, daylight saving included.
func CalendarWindow(n int, unit Unit, loc *time.Location) Limit {
	return Limit{kind: engine.Calendar, n: n, unit: unit, location: loc}
}

// ClockWindow admits n in each period of the given length, counted from midnight
// in loc. The length must divide a day, as a quarter of an hour does, and be at
// least 10 ms.
func ClockWindow(n int, length time.Duration, loc *time.Location) Limit {
	for unit := Second; unit < Month; unit++ {
		if units[unit].window.Duration() == length {
			return CalendarWindow(n, unit, loc)
		}
	}
	return Limit{kind: engine.Calendar, n: n, window: length, location: loc, clock: true}
}

// TokenBucket admits burst at once and refills at n per the given time. It
// also models a leaky bucket. A spent token starts to refill one margin later,
// so the full rate needs a burst larger than what refills within the margin.
func TokenBucket(n int, per time.Duration, burst int) Limit {
	return Limit{kind: engine.TokenBucket, n: n, window: per, burst: burst}
}

// MinInterval keeps calls at least gap apart, whatever their cost.
func MinInterval(gap time.Duration) Limit {
	return Limit{kind: engine.Interval, n: 1, window: gap}
}

// Concurrency admits n calls in flight, whatever their cost. A call is in
// flight until its response body is closed or read to the end, or its context
// ends; work from Acquire, until Release. The slots of a replica that dies
// return within ten seconds.
func Concurrency(n int) Limit { return Limit{kind: concurrency, n: n} }

// N returns the limit's count: what it admits in a window, what a [TokenBucket]
// refills in one, or the slots of [Concurrency].
func (l Limit) N() int { return l.n }

// Window returns the time that N is for. It is 31 days for a calendar month, and zero for [Concurrency].
func (l Limit) Window() time.Duration {
	if l.unit >= Second && l.unit <= Month {
		return units[l.unit].window.Duration()
	}
	return l.window
}

// String describes the limit to a person, as in "30 in any 1m".
func (l Limit) String() string {
	switch l.kind {
	case engine.Sliding:
		if l.even {
			return fmt.Sprintf("%d per %s, evenly paced", l.n, brief(l.window))
		}
		return fmt.Sprintf("%d in any %s", l.n, brief(l.window))
	case engine.Fixed:
		return fmt.Sprintf("%d per fixed %s", l.n, brief(l.window))
	case engine.Calendar:
		if l.clock {
			return fmt.Sprintf("%d per calendar %s (%v)", l.n, brief(l.window), l.location)
		}
		return fmt.Sprintf("%d per calendar %v (%v)", l.n, l.unit, l.location)
	case engine.TokenBucket:
		return fmt.Sprintf("%d per %s, burst %d", l.n, brief(l.window), l.burst)
	case engine.Interval:
		return "1 every " + brief(l.window)
	case concurrency:
		return fmt.Sprintf("%d in flight", l.n)
	}
	return "no limit"
}

// brief formats d without trailing zero units: 1h, not 1h0m0s.
func brief(d time.Duration) string {
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// A Unit is the period of a [CalendarWindow].
type Unit int

// The units.
const (
	Second Unit = iota + 1
	Minute
	Hour
	Day
	Month
)

var units = [...]struct {
	name   string
	window engine.Micros
}{
	Second: {"second", engine.Second},
	Minute: {"minute", engine.Minute},
	Hour:   {"hour", engine.Hour},
	Day:    {"day", engine.Day},
	Month:  {"month", engine.Month},
}

// String returns the unit's name in lower case.
func (u Unit) String() string {
	if u < Second || u > Month {
		return fmt.Sprintf("Unit(%d)", int(u))
	}
	return units[u].name
}

// problem says what is wrong with the limit, if anything.
func (l Limit) problem() string {
	switch {
	case l.kind == 0:
		return "is the zero Limit: make one with SlidingWindow or its like"
	case l.n < 1 || l.n > maxN:
		return fmt.Sprintf("n is %d: use 1 to %d", l.n, maxN)
	case l.kind == engine.TokenBucket && (l.burst < 1 || l.burst > maxN):
		return fmt.Sprintf("the burst is %d: use 1 to %d", l.burst, maxN)
	case l.kind == concurrency:
	case l.kind != engine.Calendar:
		if l.window < time.Microsecond || l.window > maxWindow {
			return fmt.Sprintf("the window is %v: use a duration from 1µs to ten years", l.window)
		}
	case l.clock && (l.window < 10*time.Millisecond || l.window%time.Microsecond != 0 || 24*time.Hour%l.window != 0):
		return fmt.Sprintf("the length is %v: use one that divides a day, such as 15m or 12h, of 10ms or more", l.window)
	case !l.clock && (l.unit < Second || l.unit > Month):
		return fmt.Sprintf("%v is not a unit: use Second, Minute, Hour, Day or Month", l.unit)
	case l.location == nil:
		return "the location is nil: pass the provider's time zone, such as time.UTC"
	}
	return ""
}

// limitProblems yields the index of each limit that is wrong, or -1 for the
// whole list, and what is wrong with it.
func limitProblems(limits []Limit) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		if len(limits) > maxLimits {
			yield(-1, fmt.Sprintf("has %d limits: use at most %d on one rule", len(limits), maxLimits))
			return
		}
		for i, l := range limits {
			problem := l.problem()
			twin := slices.IndexFunc(limits[:i], func(other Limit) bool {
				return other.kind == l.kind && engine.Ceil(other.Window()) == engine.Ceil(l.Window())
			})
			if problem == "" && twin >= 0 {
				problem = fmt.Sprintf("%q has the same kind and window as %q: keep the stricter, or give it a rule of its own", l, limits[twin])
			}
			if problem != "" && !yield(i, problem) {
				return
			}
		}
	}
}

func (l Limit) stored(margin time.Duration) engine.Limit {
	s := engine.Limit{Kind: l.kind, N: int64(l.n), Window: engine.Ceil(l.Window()), Even: l.even, Location: l.location}
	if l.kind == engine.TokenBucket {
		s.N, s.Refill = int64(l.burst), int64(l.n)
	}
	if margin == 0 {
		margin = defaultMargin(&s)
	}
	s.Margin = engine.Ceil(max(margin, 0))
	return s
}

func defaultMargin(l *engine.Limit) time.Duration {
	const least, most = 50 * time.Millisecond, 500 * time.Millisecond
	window := l.Window.Duration()
	margin := min(max(window/20, least), most, window/4)
	if l.Kind == engine.TokenBucket && l.N < l.Refill {
		// No more than a burst can leave within a margin, so a long margin would
		// throttle a small bucket. Keep it to a quarter of the time to refill.
		margin = min(margin, max(window/time.Duration(l.Refill)*time.Duration(l.N)/4, least))
	}
	return margin
}
