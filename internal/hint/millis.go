package hint

import (
	"strings"
	"time"
)

// readReset reads the reset at a position in f, for a quota whose limit is already read.
func (p *reply) readReset(f *field, position int, q quota) reset {
	value := valueAt(f.lines, position)
	if f.unit == inMillis {
		return p.parseMillis(value)
	}
	r := p.parseReset(value)
	if f.unit == unstated && r.relative && strings.TrimLeft(value, digits) == "" && p.rule.suggestsMillis(r.in, q) {
		r.in, r.guessed = r.in/1000, true
	}
	return r
}

// suggestsMillis reports whether a bare number, which as seconds is the given
// wait, is more likely milliseconds. That is so when it is far too long for the
// rule's window as seconds, and fits as milliseconds.
//
// A wrong yes costs a few refused calls, and a wrong no stalls the bucket a
// thousand times too long. But a provider may well report a longer quota than
// the rule declares, such as an hour's beside a minute's, so the bar is high
// unless the reported limit shows that the quota is the declared one.
func (r *Reader) suggestsMillis(wait time.Duration, q quota) bool {
	window := r.Window.Seconds()
	tooLong := max(25*window, time.Minute.Seconds())
	if q.calls && q.limit > 0 && r.Size > 0 {
		switch ratio := q.limit / float64(r.Size); {
		case ratio > 1.25:
			// A larger quota has a longer window: at least the time that the
			// declared rate takes to spend it.
			window *= ratio
			tooLong *= ratio
		case ratio >= 1:
			tooLong = 2 * window
		}
	}
	return wait.Seconds() > tooLong && wait.Seconds()/1000 <= 1.1*window
}
