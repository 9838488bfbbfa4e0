package main

import (
	"context"
	"fmt"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/httpquota/httpquota"
)

// local compares decisions that never leave the process.
func (s *suite) local(ctx context.Context) error {
	var deciders []decider
	for _, cfg := range []httpquota.Config{
		unmatched(1000), unmatched(10), {Rules: []httpquota.Rule{perToken("api", tokenBucket(plenty, time.Minute))}},
	} {
		decide, stop, err := transportDecider(ctx, httpquota.NewMemoryStore(), cfg, silent, tokens(1))
		if err != nil {
			return err
		}
		defer stop() //nolint:errcheck // always nil
		deciders = append(deciders, decide)
	}
	limiter := rate.NewLimiter(plenty/60, plenty)
	deciders = append(deciders, func(int) (time.Duration, error) {
		if limiter.Allow() {
			return 0, nil
		}
		return time.Second, nil
	})

	rounds := make([][]float64, s.rounds)
	for round := range rounds {
		for _, decide := range deciders {
			nanos, err := nanosEach(decide, s.round)
			if err != nil {
				return err
			}
			rounds[round] = append(rounds[round], nanos)
		}
	}
	row := func(name string, i int, baseline string) string {
		return fmt.Sprintf("%s | %.0f | %.0f | %s | %.0f | **%.2fx**", name,
			medianOf(rounds, func(r []float64) float64 { return r[i] }),
			testing.AllocsPerRun(1000, func() { _, _ = deciders[i](0) }), baseline,
			medianOf(rounds, func(r []float64) float64 { return r[i+1] }),
			medianOf(rounds, func(r []float64) float64 { return r[i] / r[i+1] }))
	}
	s.table("In one process | ns | Allocations | Compared with | ns | Ratio of times", []string{
		row("Unmatched call, 1,000 rules", 0, "10 rules"),
		row("Memory store, admitted call", 2, "x/time/rate's Allow"),
	})
	return nil
}

// unmatched returns n rules that miss the request: half by host, half only by path.
func unmatched(n int) (cfg httpquota.Config) {
	for i := range n {
		r := perToken(fmt.Sprint("rule", i), httpquota.SlidingWindow(1, time.Hour))
		r.Match = []string{fmt.Sprintf([]string{"api%d.example.com", "api.example.com/v1/things%d/{id}"}[i%2], i)}
		cfg.Rules = append(cfg.Rules, r)
	}
	return cfg
}

func nanosEach(decide decider, d time.Duration) (float64, error) {
	n, start := 0, time.Now()
	for ; n%1024 > 0 || time.Since(start) < d; n++ {
		if retry, err := decide(0); err != nil || retry > 0 {
			return 0, fmt.Errorf("a call was not admitted: retry in %v, error %w", retry, err)
		}
	}
	return float64(time.Since(start)) / float64(n), nil
}
