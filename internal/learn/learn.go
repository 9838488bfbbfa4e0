// Package learn turns a provider's replies into the lesson that a bucket
// enforces. It has no I/O and no clock.
package learn

import (
	"fmt"

	"github.com/httpquota/httpquota/internal/engine"
)

// Learn returns the lesson after these replies, which are in order of arrival.
// notes is the last lesson's Notes, or ""; junk counts as "". total is the
// bucket's total as last seen. ok is false if the replies change nothing that
// is worth storing.
func Learn(rule Rule, notes string, total int64, replies []Reply) (lesson engine.Lesson, ok bool) {
	var ceiling int64
	var since, resets, now engine.Micros
	if _, err := fmt.Sscan(notes, &ceiling, &since, &resets); err != nil {
		ceiling, since, resets = 0, 0, 0
	}
	for _, r := range replies {
		now = r.Came
		if !r.Count.Known || !r.Count.HasReset {
			continue
		}
		told := r.Total - r.Recent + r.Count.Remaining
		if resets <= now || told < ceiling || r.Admitted >= since && !r.Count.Cached {
			resetIn := r.Count.ResetIn
			if !r.Count.Trusted {
				resetIn = min(resetIn, rule.MaxPause)
			}
			ceiling, since, resets, ok = told, now, now+resetIn, true
		}
	}
	lesson = engine.Lesson{
		Count:  engine.Allowance{Ceiling: ceiling, From: now, Burst: max(ceiling-total, 1), Until: resets},
		Resets: resets,
		Ends:   max(resets, now+engine.Minute),
		Notes:  fmt.Sprint(ceiling, since, resets),
	}
	if !rule.Limited {
		lesson.Pace = engine.Allowance{Ceiling: total + 1<<30, From: now, Burst: 1 << 30, Until: lesson.Ends}
		ok = true
	}
	return lesson, ok
}
