package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/internal/model"
)

// providers has each contender saturate providers that allow 50 a second.
// No contender hears of the 429s, so only its counting is judged.
func (s *suite) providers(ctx context.Context) error {
	const n, replicas, callers = 50, 4, 16
	contenders := []contender{
		ours(httpquota.SlidingWindow, httpquota.Wait), redisRate("redis_rate", 0), redisRate("redis_rate, burst 1", 1), ululeLimiter,
	}
	judges := make([][]*model.Provider, len(contenders))
	var all errgroup.Group
	var end time.Time
	var calls []func() error
	for i, c := range contenders {
		judges[i] = []*model.Provider{
			{Quota: model.FirstCall(n, time.Second)}, {Quota: model.Aligned(n, time.Second)}, {Quota: model.Rolling(n, time.Second)},
		}
		for range replicas {
			decide, stop, err := c.on(ctx, s.redis.client(0), quota{n, time.Second, []string{c.name}})
			if err != nil {
				return err
			}
			defer stop()
			for range callers {
				calls = append(calls, func() error { return callUntil(end, decide, judges[i]) })
			}
		}
	}
	end = time.Now().Add(s.traffic)
	for _, call := range calls {
		all.Go(call)
	}
	if err := all.Wait(); err != nil {
		return err
	}

	var rows []string
	for i, c := range contenders {
		cells := []string{c.name}
		for _, p := range judges[i] {
			accepted, refused := p.Tally()
			cells = append(cells, fmt.Sprintf("%d / %d", accepted, refused))
		}
		rows = append(rows, strings.Join(cells, " | "))
	}
	s.table(fmt.Sprintf("Accepted / 429s in %v at %d a second | First-call window | Clock-aligned window | Rolling window", s.traffic, n), rows)
	return nil
}

// callUntil sends calls, which take 5 to 35 ms to arrive, as fast as decide lets it.
func callUntil(end time.Time, decide decider, providers []*model.Provider) error {
	for {
		retry, err := decide(0)
		if err != nil || time.Now().After(end) {
			return err
		}
		if retry > 0 {
			time.Sleep(retry)
			continue
		}
		time.Sleep(5*time.Millisecond + rand.N(30*time.Millisecond))
		for _, p := range providers {
			p.Arrive()
		}
	}
}
