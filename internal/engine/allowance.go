package engine

import "math"

// An Allowance bounds a bucket's total, which is the cost of all the calls that
// it has admitted. Its room is Ceiling less the total.
type Allowance struct {
	Ceiling int64  // what the total may reach at From
	From    Micros // when the ceiling starts to rise, which may be past or future
	PerDay  int64  // how fast it rises
	Burst   int64  // the most room that can pile up; at least 1
	Until   Micros // when the allowance stops binding; zero if there is none
}

// rise brings the ceiling up to date. It credits whole units only, and keeps
// the rest of the time for later.
func (a *Allowance) rise(total int64, now Micros) {
	gained := math.Floor(float64(max(now-a.From, 0)) * float64(a.PerDay) / float64(Day))
	switch {
	case gained >= float64(total+a.Burst-a.Ceiling):
		a.Ceiling, a.From = total+a.Burst, max(a.From, now)
	case gained > 0:
		a.Ceiling += int64(gained)
		a.From += timeFor(int64(gained), Day, a.PerDay)
	}
}

// wait returns how long it is until there is room for need, or the allowance ends.
func (a *Allowance) wait(total int64, now Micros, need int64) Micros {
	short := total + need - a.Ceiling
	switch {
	case short <= 0 || a.Until <= now:
		return 0
	case a.PerDay == 0:
		return a.Until - now
	}
	return max(min(a.From+timeFor(short, Day, a.PerDay), a.Until)-now, 1)
}
