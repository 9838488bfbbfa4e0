package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/httpquota/httpquota"
)

// plenty is a limit that no round reaches.
const plenty = 100_000_000

// A workload is callers who ask as fast as they can, each time for a random bucket.
type workload struct {
	name             string
	callers, buckets int
	kind             limitKind
	refused          bool
	counted          bool          // every reply reports a count, lower than the last
	distance         time.Duration // added to each round trip to Redis
}

func (w workload) String() string { return w.name }

var workloads = []workload{
	{name: "1 caller", callers: 1, buckets: 1, kind: httpquota.SlidingWindow},
	{name: "1 caller, Redis 0.5 ms away", callers: 1, buckets: 1, kind: httpquota.SlidingWindow, distance: 500 * time.Microsecond},
	{name: "256 callers, one bucket, fixed", callers: 256, buckets: 1, kind: httpquota.FixedWindow},
	{name: "256 callers, one bucket, sliding", callers: 256, buckets: 1, kind: httpquota.SlidingWindow},
	{name: "256 callers, one bucket, token bucket", callers: 256, buckets: 1, kind: tokenBucket},
	{name: "256 callers, token bucket, a falling count in each reply", callers: 256, buckets: 1, kind: tokenBucket, counted: true},
	{name: "256 callers, 10,000 buckets", callers: 256, buckets: 10_000, kind: httpquota.SlidingWindow},
	{name: "256 callers, all refused", callers: 256, buckets: 1, kind: httpquota.SlidingWindow, refused: true},
}

// A sample is one contender's round.
type sample struct {
	rate     float64       // decisions a second
	p99      time.Duration // of one decision
	redisCPU float64       // microseconds for each decision
}

// speed compares decisions through Redis.
func (s *suite) speed(ctx context.Context) error {
	picked, err := pick(workloads, s.rows)
	if err != nil {
		return err
	}
	var rates, costs []string
	for _, w := range picked {
		contenders := append([]contender{ours(w.kind, httpquota.FailFast)}, peers...)
		if w.counted {
			contenders[0] = oursWithCounts(w.kind)
		}
		rounds := make([][]sample, s.rounds)
		for round := range rounds {
			rounds[round] = make([]sample, len(contenders))
			for turn := range contenders {
				i := (round + turn) % len(contenders) // each goes first in turn
				if rounds[round][i], err = s.measure(ctx, contenders[i], w); err != nil {
					return fmt.Errorf("%s, %s: %w", contenders[i].name, w.name, err)
				}
			}
		}
		rate, p99, cpu := w.name, w.name, ""
		for i := range contenders {
			rate += fmt.Sprintf(" | %.0f", medianOf(rounds, func(r []sample) float64 { return r[i].rate }))
			p99 += fmt.Sprintf(" | %.3f", medianOf(rounds, func(r []sample) float64 { return r[i].p99.Seconds() * 1000 }))
			cpu += fmt.Sprintf(" | %.2f", medianOf(rounds, func(r []sample) float64 { return r[i].redisCPU }))
		}
		var ratios []float64
		for _, r := range rounds {
			ratios = append(ratios, r[0].rate/max(r[1].rate, r[2].rate))
		}
		rates = append(rates, fmt.Sprintf("%s | **%.2fx** | %.2f-%.2f", rate, quantile(ratios, 0.5), slices.Min(ratios), slices.Max(ratios)))
		costs = append(costs, p99+cpu)
	}
	s.table("Decisions a second | httpquota | redis_rate | ulule/limiter | To the faster peer | Range", rates)
	s.table("Workload | p99, ms: httpquota | redis_rate | ulule/limiter | Redis CPU, µs a decision: httpquota | redis_rate | ulule/limiter", costs)
	return nil
}

func (s *suite) measure(ctx context.Context, c contender, w workload) (sample, error) {
	q := quota{plenty, time.Minute, tokens(w.buckets)}
	if w.refused {
		q.n = 1
	}
	decide, stop, err := c.on(ctx, s.redis.client(w.distance), q)
	if err != nil {
		return sample{}, err
	}
	defer stop()
	if err := s.redis.admin.FlushAll(ctx).Err(); err != nil {
		return sample{}, err
	}
	if _, err := decide(0); err != nil { // loads the script, and spends a limit of one
		return sample{}, err
	}
	if _, _, err := w.drive(decide, s.round/5); err != nil { // opens connections
		return sample{}, err
	}
	runtime.GC()

	cpu, start := s.redis.cpu(ctx), time.Now()
	decisions, latencies, err := w.drive(decide, s.round)
	if err != nil {
		return sample{}, err
	}
	return sample{
		rate:     float64(decisions) / time.Since(start).Seconds(),
		redisCPU: (s.redis.cpu(ctx) - cpu).Seconds() * 1e6 / float64(decisions),
		p99:      quantile(latencies, 0.99),
	}, nil
}

// drive runs the workload for d. It times one decision in 16, since reading
// the clock costs a good part of the fastest ones.
func (w workload) drive(decide decider, d time.Duration) (decisions int, latencies []time.Duration, err error) {
	var over atomic.Bool
	defer time.AfterFunc(d, func() { over.Store(true) }).Stop()
	var mu sync.Mutex
	var callers sync.WaitGroup
	for range w.callers {
		callers.Go(func() {
			var timed []time.Duration
			var failure error
			n := 0
			for ; failure == nil && (n == 0 || !over.Load()); n++ {
				if n%16 > 0 {
					failure = w.decideOne(decide)
					continue
				}
				start := time.Now()
				failure = w.decideOne(decide)
				timed = append(timed, time.Since(start))
			}
			mu.Lock()
			defer mu.Unlock()
			if decisions, latencies = decisions+n, append(latencies, timed...); failure != nil {
				err = failure
			}
		})
	}
	callers.Wait()
	return decisions, latencies, err
}

func (w workload) decideOne(decide decider) error {
	retry, err := decide(rand.IntN(w.buckets))
	if err == nil && (retry > 0) != w.refused {
		return errors.New("a decision went the wrong way")
	}
	return err
}
