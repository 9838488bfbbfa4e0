package main

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// A delay is a go-redis hook that makes each round trip that much longer.
type delay time.Duration

func (delay) DialHook(next redis.DialHook) redis.DialHook { return next }

func (d delay) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		return d.around(func() error { return next(ctx, cmd) })
	}
}

func (d delay) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return d.around(func() error { return next(ctx, cmds) })
	}
}

// around puts half of the delay on each side of a round trip. An idle Go
// program sleeps for a millisecond at least, so a short delay is taken whole,
// and one below a millisecond is spent spinning.
func (d delay) around(roundTrip func() error) error {
	switch whole := time.Duration(d); {
	case whole >= 2*time.Millisecond:
		time.Sleep(whole / 2)
		defer time.Sleep(whole / 2)
	case whole >= time.Millisecond:
		time.Sleep(whole)
	default:
		for start := time.Now(); time.Since(start) < whole; {
			continue
		}
	}
	return roundTrip()
}
