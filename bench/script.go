package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/httpquota/httpquota"
)

// script measures how long one call of the script holds Redis.
func (s *suite) script(ctx context.Context) error {
	sliding := func(n int, window time.Duration) []httpquota.Rule {
		r := perToken("api", httpquota.SlidingWindow(n, window))
		r.Margin = -1
		return []httpquota.Rule{r}
	}
	var stacked []httpquota.Rule
	for i := range 4 {
		stacked = append(stacked, perToken(fmt.Sprint("rule", i), httpquota.SlidingWindow(plenty, s.round), tokenBucket(plenty, time.Minute)))
	}
	var rows []string
	for _, tt := range []struct {
		workload
		rules []httpquota.Rule
	}{
		// The windows are short, so that each log is as full as it gets.
		{workload{name: "1 caller, sliding, n = 10", callers: 1, buckets: 1}, sliding(10, 400*time.Microsecond)},
		{workload{name: "1 caller, sliding, n = 1,000", callers: 1, buckets: 1}, sliding(1000, 40*time.Millisecond)},
		{workload{name: "1 caller, sliding, n = 1,000,000", callers: 1, buckets: 1}, sliding(1_000_000, s.round/2)},
		{workload{name: "1,024 callers, 10,000 buckets", callers: 1024, buckets: 10_000}, sliding(plenty, time.Minute)},
		{workload{name: "1,024 callers, 100 buckets, 4 rules of 2 limits", callers: 1024, buckets: 100}, stacked},
	} {
		if err := s.runScript(ctx, tt.workload, tt.rules); err != nil {
			return fmt.Errorf("%s: %w", tt.name, err)
		}
		percentile := func(p string) float64 { return s.redis.number(ctx, "latencystats", "evalsha:.*?"+p) }
		rows = append(rows, fmt.Sprintf("%s | %.0f | %.0f | %.0f", tt.name, percentile("p50"), percentile("p99"), percentile("p100")))
	}
	s.table("One script call, µs | Median | p99 | Longest", rows)
	return nil
}

func (s *suite) runScript(ctx context.Context, w workload, rules []httpquota.Rule) error {
	client := s.redis.client(0)
	defer client.Close()
	// A Limiter that was open would take this for lost data, and pause the bucket that the rows share.
	if err := client.FlushAll(ctx).Err(); err != nil {
		return err
	}
	cfg := httpquota.Config{Rules: rules, StoreTimeout: time.Minute}
	decide, stop, err := transportDecider(ctx, httpquota.NewRedisStore(client), cfg, silent, tokens(w.buckets))
	if err != nil {
		return err
	}
	defer stop() //nolint:errcheck // always nil
	eitherWay := func(i int) (time.Duration, error) {
		_, err := decide(i)
		return 0, err
	}
	_, _, warmUp := w.drive(eitherWay, s.round)
	reset := client.ConfigResetStat(ctx).Err()
	_, _, err = w.drive(eitherWay, s.round*time.Duration(s.rounds))
	return errors.Join(warmUp, reset, err)
}
