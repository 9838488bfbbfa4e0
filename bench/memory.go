package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/httpquota/httpquota"
)

var inMemory = contender{"httpquota, memory store", func(ctx context.Context, _ *redis.Client, q quota) (decider, func() error, error) {
	cfg := httpquota.Config{Rules: []httpquota.Rule{perToken("api", httpquota.SlidingWindow(q.n, q.window))}}
	return transportDecider(ctx, httpquota.NewMemoryStore(), cfg, silent, q.keys)
}}

// memory measures what a bucket and a waiter take up.
func (s *suite) memory(ctx context.Context) error {
	var rows []string
	for _, c := range append([]contender{ours(httpquota.SlidingWindow, httpquota.FailFast), inMemory}, peers...) {
		for _, buckets := range s.buckets {
			stored, heap, err := s.footprint(ctx, c, buckets)
			if err != nil {
				return fmt.Errorf("%s: %w", c.name, err)
			}
			rows = append(rows, fmt.Sprintf("%s | %d | %.0f | %.0f", c.name, buckets, max(stored, 0), max(heap, 0)))
		}
	}
	s.table("Bytes a bucket, after one call | Buckets | Redis | Heap", rows)
	return s.waiters(ctx)
}

func (s *suite) footprint(ctx context.Context, c contender, buckets int) (stored, heap float64, err error) {
	decide, stop, err := c.on(ctx, s.redis.client(0), quota{10, time.Hour, tokens(buckets + 1)})
	if err != nil {
		return 0, 0, err
	}
	defer stop()
	if _, err := decide(buckets); err != nil { // connects
		return 0, 0, err
	}
	if err := s.redis.admin.FlushAll(ctx).Err(); err != nil {
		return 0, 0, err
	}
	stored, heap = s.redis.number(ctx, "memory", "used_memory"), liveHeap()
	for i := range buckets {
		if _, err := decide(i); err != nil {
			return 0, 0, err
		}
	}
	stored, heap = s.redis.number(ctx, "memory", "used_memory")-stored, liveHeap()-heap
	runtime.KeepAlive(decide)
	return stored / float64(buckets), heap / float64(buckets), nil
}

// waiters lines calls up on a bucket that is spent.
func (s *suite) waiters(ctx context.Context) error {
	const n = 10_000
	decide, stop, err := ours(httpquota.SlidingWindow, httpquota.Wait).on(ctx, s.redis.client(0), quota{1, time.Hour, []string{"spent"}})
	if err != nil {
		return err
	}
	var all sync.WaitGroup
	defer all.Wait()
	defer stop()
	if _, err := decide(0); err != nil {
		return err
	}
	// Goroutines that have ended are reused, so their own heap is left out.
	started := make(chan struct{})
	for range n {
		all.Go(func() { <-started })
	}
	close(started)
	all.Wait()

	heap, ended := liveHeap(), make(chan error, n)
	for range n {
		all.Go(func() {
			_, err := decide(0)
			ended <- err
		})
	}
	time.Sleep(4 * s.round)
	heap = liveHeap() - heap
	commands, start := s.redis.number(ctx, "stats", "total_commands_processed"), time.Now()
	time.Sleep(10 * s.round)
	commands = s.redis.number(ctx, "stats", "total_commands_processed") - commands - 1 // less the INFO
	if len(ended) > 0 {
		return errors.Join(errors.New("a call did not wait"), <-ended)
	}
	s.table("Waiters on one spent bucket | Heap bytes each | Redis commands a second, the script's own included",
		[]string{fmt.Sprintf("%d | %.0f | %.1f", n, heap/n, commands/time.Since(start).Seconds())})
	return nil
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}
