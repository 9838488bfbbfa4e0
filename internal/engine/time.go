package engine

import "time"

// Micros is a duration, or a time since the Unix epoch, in microseconds: the
// finest unit in which Lua's doubles hold today's date exactly.
type Micros int64

// Common durations. Month is the nominal length that names a calendar month.
const (
	Millisecond Micros = 1000
	Second             = 1000 * Millisecond
	Minute             = 60 * Second
	Hour               = 60 * Minute
	Day                = 24 * Hour
	Month              = 31 * Day
)

// Forever caps every computed wait, so that a time plus a wait stays below
// 2^53 and a wait fits a time.Duration.
const Forever = 100 * 365 * Day

// Ceil converts d, rounding up.
func Ceil(d time.Duration) Micros {
	m := Micros(d / time.Microsecond)
	if d%time.Microsecond > 0 {
		m++
	}
	return m
}

// Duration converts m.
func (m Micros) Duration() time.Duration { return time.Duration(m) * time.Microsecond }
