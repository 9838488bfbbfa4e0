package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/httpquota/httpquota"
)

// servedWithin is the longest that a replica or a host may go without a call, and count as served.
const servedWithin = 8 * time.Second

// A scaleRow is a load, and the bars that it must reach.
type scaleRow struct {
	name, text string
	load       load
	bars       []bar
}

func (r scaleRow) String() string { return r.name }

func (s *suite) scaleRows() []scaleRow {
	const ms = time.Millisecond
	window := load{limit: httpquota.SlidingWindow(200, time.Second), quota: 200, distances: make([]time.Duration, cmp.Or(s.replicas, 500)), waiters: 4}
	allowing := window
	allowing.policy = httpquota.Allow
	slots := load{limit: httpquota.Concurrency(20), quota: 200, lasts: 100 * ms, distances: make([]time.Duration, cmp.Or(s.replicas, 300)), waiters: 4}

	near := load{limit: httpquota.Concurrency(5), quota: 500, lasts: 10 * ms, distances: []time.Duration{0, 0}, waiters: 8}
	far := near
	far.distances = []time.Duration{0, 0, 30 * ms}

	crawl := func(hosts int, distance time.Duration) load {
		return load{limit: httpquota.MinInterval(time.Second), quota: hosts, distances: []time.Duration{distance}, hosts: hosts}
	}
	small, large := crawl(cmp.Or(s.hosts, 5000), 10*ms), crawl(cmp.Or(s.hosts, 50_000), ms)
	updated := small
	updated.updateEvery = 100 * ms

	return []scaleRow{
		{"fleet-window", fmt.Sprintf("%d replicas of 4 waiters, 200 in any second", len(window.distances)), window,
			[]bar{share(85), allServed, busiestSecond(200)}},
		{"fleet-allow", "the same under `Allow`", allowing,
			[]bar{share(85), allServed, busiestSecond(200)}},
		{"fleet-slots", fmt.Sprintf("%d replicas of 4 waiters, 20 at a time, calls of 100 ms", len(slots.distances)), slots,
			[]bar{share(80), allServed, mostInFlight(20)}},
		{"slots-near", "2 replicas of 8 waiters, 5 at a time, calls of 10 ms", near,
			[]bar{share(65), aboutOneTrip, mostInFlight(5)}},
		{"slots-far", "the same, and a third replica 30 ms from Redis", far,
			[]bar{share(65), allServed, mostInFlight(5)}},
		{"crawl-small", fmt.Sprintf("1 replica, %d hosts at one call a second, Redis 10 ms away", small.hosts), small,
			[]bar{share(90), allServed, otherRuleWorks}},
		{"crawl-updated", "the same, with an `Update` every 100 ms", updated,
			[]bar{share(90), allServed, otherRuleWorks}},
		{"crawl-large", fmt.Sprintf("1 replica, %d hosts at one call a second, Redis 1 ms away", large.hosts), large,
			[]bar{allServed, otherRuleWorks}},
	}
}

// scale measures waiting with many replicas, and with many buckets. A missed
// bar is printed and is no error, since the figures depend on the machine.
func (s *suite) scale(ctx context.Context) error {
	if s.loaded <= 0 || s.warmUp < 0 || s.replicas < 0 || s.hosts < 0 {
		return fmt.Errorf("-load %v -warmup %v -replicas %d -hosts %d measures nothing: see -help", s.loaded, s.warmUp, s.replicas, s.hosts)
	}
	picked, err := pick(s.scaleRows(), s.rows)
	if err != nil {
		return err
	}
	var results, costs []string
	for _, row := range picked {
		o, err := row.load.run(ctx, s.redis, s.warmUp, s.loaded)
		if err != nil {
			return fmt.Errorf("%s: %w", row.name, err)
		}
		var figures, goals []string
		verdict := "yes"
		for _, b := range row.bars {
			figure, reached := b.judge(o)
			if !reached {
				figure, verdict = "**"+figure+"**", "**no**"
			}
			figures, goals = append(figures, figure), append(goals, b.goal)
		}
		results = append(results, strings.Join([]string{row.name, row.text, strings.Join(figures, "; "), strings.Join(goals, "; "), verdict}, " | "))
		costs = append(costs, fmt.Sprintf("%s | %.0f | %.0f%% | %.1f | %d | %.0f | %.0f%% | %d | %d", row.name,
			o.callRate, 100*o.share, o.longestGap.Seconds(), o.neverServed, o.tripRate, 100*o.redisCPU, o.outages, o.failedWaits))
	}
	s.table(fmt.Sprintf("Row | Load, for %v after %v of warm-up | Measured | Must reach | Reached", s.loaded, s.warmUp), results)
	s.table("Row | Calls a second | Of the quota | Longest without a call, s | Never served | Round trips a second | Redis CPU | Outages | Waits that failed", costs)
	return nil
}

// A bar is one thing that a load must reach.
type bar struct {
	goal  string
	judge func(outcome) (figure string, reached bool)
}

func share(percent float64) bar {
	return bar{fmt.Sprintf("%.0f%%", percent), func(o outcome) (string, bool) {
		return fmt.Sprintf("%.1f%% of the quota", 100*o.share), 100*o.share >= percent
	}}
}

func busiestSecond(n int) bar {
	return bar{fmt.Sprint("at most ", n), func(o outcome) (string, bool) {
		return fmt.Sprint(o.busiestSecond, " in the busiest second"), o.busiestSecond <= n
	}}
}

func mostInFlight(n int) bar {
	return bar{fmt.Sprint("at most ", n), func(o outcome) (string, bool) {
		return fmt.Sprint(o.mostInFlight, " in flight"), o.mostInFlight <= n
	}}
}

var (
	allServed = bar{fmt.Sprint("all within ", servedWithin), func(o outcome) (string, bool) {
		return fmt.Sprintf("%d of %d served", o.served, o.parties), o.served == o.parties
	}}
	aboutOneTrip = bar{"at most 1.25", func(o outcome) (string, bool) {
		if o.callRate == 0 {
			return "no calls", false
		}
		return fmt.Sprintf("%.2f round trips a call", o.tripRate/o.callRate), o.tripRate/o.callRate <= 1.25
	}}
	otherRuleWorks = bar{"none", func(o outcome) (string, bool) {
		return fmt.Sprintf("%d of %d calls on another rule failed", o.otherFailed, o.otherCalls), o.otherCalls > 0 && o.otherFailed == 0
	}}
)
