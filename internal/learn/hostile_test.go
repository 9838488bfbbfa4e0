package learn

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/httpquota/httpquota/internal/engine"
)

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// checkLesson checks what a bucket relies on, whatever the provider has said.
// Its script counts in doubles, so every figure must be below 2^53.
func checkLesson(t *testing.T, l engine.Lesson, latest engine.Micros) {
	t.Helper()
	for _, a := range []engine.Allowance{l.Count, l.Pace} {
		if a.Until == 0 {
			continue
		}
		if a.Until > latest || a.Burst < 1 || a.PerDay < 0 || a.From < 0 || max(a.Ceiling, -a.Ceiling, a.Burst, a.PerDay, int64(a.From)) >= 1<<53 {
			t.Fatalf("allowance %+v, which may bind until %d", a, latest)
		}
	}
	if l.MostDebt < 0 || l.Learned < 0 || l.Ends < l.Pace.Until || l.Ends < l.Count.Until || l.Ends > latest+2*engine.Minute {
		t.Fatalf("lesson %+v, which may bind until %d", l, latest)
	}
	if len(l.Notes) > 400 || strings.ContainsAny(l.Notes, "; \n") {
		t.Fatalf("notes %q", l.Notes)
	}
}

func TestNoRepliesHoldABucketPastMaxPause(t *testing.T) {
	for seed := range uint64(1500) {
		random := rand.New(rand.NewPCG(seed, 1))
		amount := func() int64 { return pick[int64](random, 0, 0, 1, 2, 10, 50, 1000, 1<<31, math.MaxInt64) }
		rule := pick(random, noLimits, perMinute, Rule{Limited: true, Window: second, Size: 10, PerDay: 864_000})
		rule.MaxPause = pick(random, second, engine.Minute, engine.Hour)
		longestReset := pick(random, 2*second, 10*second, engine.Minute, engine.Forever)

		var notes string
		var total int64
		now, paused := today, today
		for range 60 {
			now += pick(random, 0, ms, 100*ms, second, 20*second)
			r := Reply{
				Admitted: now - pick(random, 0, 30*ms, second, 30*second), Came: now,
				Cost: pick[int64](random, 0, 1, 1, 1, 3000), Free: amount(), Outcome: pick(random, Accepted, Accepted, Refused, Unknown),
				Count: Count{
					Known: random.IntN(8) > 0, Remaining: amount(), Limit: amount(),
					HasReset: random.IntN(8) > 0, Coarse: random.IntN(2) > 0, Cached: random.IntN(8) == 0,
				},
			}
			if r.Count.HasReset {
				r.Count.ResetIn = engine.Micros(random.Int64N(int64(longestReset))) / second * second
			}
			if r.Outcome == Refused {
				r.Pause = pick(random, 0, second, rule.MaxPause)
			}
			total += r.Cost
			r.Total, r.Recent = total, random.Int64N(total-r.Cost+1)
			paused = max(paused, now+r.Pause)

			if l, ok := Learn(rule, notes, total, []Reply{r}); ok {
				checkLesson(t, l, paused+rule.MaxPause)
				if m := readNotes(l.Notes); m.now != now || m.notes() != l.Notes {
					t.Fatalf("seed %d: notes %q do not read back", seed, l.Notes)
				}
				notes = l.Notes
			}
		}
	}
}

func FuzzNotes(f *testing.F) {
	reply := Reply{Admitted: today, Came: today + ms, Cost: 1, Total: 1, Outcome: Accepted, Count: left(5, 10, 30*second)}
	first, _ := Learn(noLimits, "", 1, []Reply{reply})
	for _, notes := range []string{first.Notes, first.Notes[:20], first.Notes + "AAAA", "junk", "1 2 3", "Ag"} {
		f.Add(notes)
	}
	f.Fuzz(func(t *testing.T, notes string) {
		if got, _ := Learn(noLimits, notes, 1, []Reply{reply}); readNotes(notes) == (memory{}) && got != first {
			t.Errorf("junk notes gave %+v, want %+v", got, first)
		}
	})
}

func BenchmarkLearn(b *testing.B) {
	var l engine.Lesson
	for n := int64(1); b.Loop(); n++ {
		now := today + engine.Micros(n)*20*ms
		l, _ = Learn(noLimits, l.Notes, n, []Reply{{Admitted: now - 30*ms, Came: now, Cost: 1, Total: n, Outcome: Accepted, Count: left(49-n%50, 50, second)}})
	}
}
