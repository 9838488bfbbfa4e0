package judge

import (
	"flag"
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/httpquota/httpquota"
)

var (
	allFlag    = flag.Bool("all", false, "run the whole table")
	casesFlag  = flag.Bool("cases", false, "print every case of the table, and not only those that miss")
	quotasFlag = flag.String("quotas", "50/1s,300/1m", "the providers' quotas")
	seedFlag   = flag.Int("seed", 0, "chooses the delays, and where in a window each run starts")
)

// A row is one thing that a user may know of a provider, and what that must achieve.
type row struct {
	name       string
	contenders func(provider, quota) []contender
	bar        score
	learns     bool // one case in ten may miss the bar, if it reaches the floor
}

var floor = score{75, 5}

var (
	ownKind = row{"the provider's own kind and numbers", func(p provider, q quota) (all []contender) {
		for _, limit := range p.own(q) {
			all = append(all, declaring(limit))
		}
		return all
	}, score{93, 0.1}, false}

	paced = row{"`Paced(n, window)`", func(_ provider, q quota) []contender {
		return []contender{declaring(httpquota.Paced(q.n, q.window))}
	}, score{90, 0.1}, false}

	noLimits = row{"no limits at all", func(provider, quota) []contender {
		return []contender{declaring()}
	}, score{90, 1}, true}

	wrongKind = row{"`SlidingWindow` of n, or of 2n", func(_ provider, q quota) []contender {
		return []contender{declaring(httpquota.SlidingWindow(q.n, q.window)), declaring(httpquota.SlidingWindow(2*q.n, q.window))}
	}, score{85, 2}, true}

	// The peer has no bar to reach.
	peer = row{"(the AWS SDK's adaptive retry mode)", func(provider, quota) []contender {
		return []contender{awsAdaptive}
	}, score{0, 100}, false}
)

// TestQuickCases has each provider, rate and network in some row. Runs differ a
// little as goroutines race, so these are cases that clear their bar with room to spare.
func TestQuickCases(t *testing.T) {
	perSecond, perMinute := quota{50, time.Second}, quota{300, time.Minute}
	for _, tt := range []struct {
		row      row
		provider provider
		quota    quota
		network  network
	}{
		{ownKind, throttledGCRA, perSecond, slow},
		{paced, chiHTTPRate, perMinute, uneven},
		{noLimits, chiHTTPRate, perMinute, slow},
		{noLimits, throttledGCRA, perSecond, quick},
		{noLimits, ululeLimiter, perMinute, uneven},
		{wrongKind, timeRate, perSecond, quick},
	} {
		c := trial{tt.row.contenders(tt.provider, tt.quota)[0], tt.provider, tt.quota, tt.network}
		t.Run(c.String(), func(t *testing.T) {
			t.Parallel()
			if got := c.score(t); !got.reaches(tt.row.bar) {
				t.Errorf("got %v, want %v", got, tt.row.bar)
			}
		})
	}
}

func TestTable(t *testing.T) {
	if !*allFlag {
		t.Skip("it takes minutes: run it with -all")
	}
	lines := []string{"| The rule declares | Cases at the bar | Share, worst | Share, mean | 429s per 100, worst | 429s per 100, mean | The bar |\n|---|---|---|---|---|---|---|\n"}
	for _, r := range []row{ownKind, paced, noLimits, wrongKind, peer} {
		t.Run(r.name, func(t *testing.T) { lines = append(lines, r.judge(t)) })
	}
	fmt.Print("\n", strings.Join(lines, ""), "\n")
}

func (r row) trials(t *testing.T) (all []trial) {
	for text := range strings.SplitSeq(*quotasFlag, ",") {
		calls, length, _ := strings.Cut(text, "/")
		n, _ := strconv.Atoi(calls)
		window, _ := time.ParseDuration(length)
		if n < 1 || window < time.Second {
			t.Fatalf("-quotas: %q is not a quota of a second or more, such as 100/10s", text)
		}
		for _, p := range providers {
			for _, c := range r.contenders(p, quota{n, window}) {
				for _, net := range networks {
					all = append(all, trial{c, p, quota{n, window}, net})
				}
			}
		}
	}
	return all
}

// judge runs the row's cases, and returns its line of the table.
func (r row) judge(t *testing.T) string {
	trials := r.trials(t)
	cases, reached := float64(len(trials)), 0
	worst, mean := score{share: math.Inf(1)}, score{}
	for _, c := range trials {
		got := c.score(t)
		worst = score{min(worst.share, got.share), max(worst.refused, got.refused)}
		mean = score{mean.share + got.share/cases, mean.refused + got.refused/cases}
		if !got.reaches(r.bar) {
			t.Logf("%v: %v, which misses the bar", c, got)
			continue
		}
		if reached++; *casesFlag {
			t.Logf("%v: %v", c, got)
		}
	}
	if all := len(trials); !r.learns && reached < all || r.learns && (10*reached < 9*all || !worst.reaches(floor)) {
		t.Errorf("%d of %d cases reach %v, and the worst figures are %v", reached, all, r.bar, worst)
	}
	tally, bar := fmt.Sprintf("%d of %d", reached, len(trials)), fmt.Sprintf("%v%%, %v", r.bar.share, r.bar.refused)
	if r.bar.share == 0 {
		tally, bar = "", ""
	}
	return fmt.Sprintf("| %s | %s | %.1f%% | %.1f%% | %.2f | %.2f | %s |\n", r.name, tally, worst.share, mean.share, worst.refused, mean.refused, bar)
}
