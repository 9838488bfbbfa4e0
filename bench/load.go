package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/httpquota/httpquota"
)

// A load is callers that wait for one rule, and call again as soon as they have
// been answered. Its replicas are Limiters in this process, each with a Redis
// client of its own. Every setting that is not named here has its default.
type load struct {
	limit  httpquota.Limit
	quota  int           // the calls a second that the limit allows, over all buckets
	lasts  time.Duration // how long the provider takes over a call
	policy httpquota.StorePolicy

	distances []time.Duration // from each replica to Redis
	waiters   int             // on each replica, all for one bucket

	// With hosts, the one replica has a waiter for each of that many buckets,
	// and also makes fail-fast calls on another rule.
	hosts int

	updateEvery time.Duration // zero is never
}

// An outcome is what a load got. Its rates leave out the warm-up, and its counts do not.
type outcome struct {
	callRate, tripRate float64 // a second
	share              float64 // of the quota
	redisCPU           float64 // of one core

	service
	busiestSecond, mostInFlight int

	outages, failedWaits    int64
	otherCalls, otherFailed int64
}

// A loadRun is a load under way.
type loadRun struct {
	load
	arrivals *arrivals
	callers  sync.WaitGroup
	closers  []func() error

	trips, outages, failedWaits, otherCalls, otherFailed atomic.Int64
}

func (l load) run(ctx context.Context, redis *server, warmUp, measured time.Duration) (outcome, error) {
	if err := redis.admin.FlushAll(ctx).Err(); err != nil {
		return outcome{}, err
	}
	runtime.GC()
	r := &loadRun{load: l}
	defer r.close()
	limiters, err := r.open(redis)
	if err != nil {
		return outcome{}, err
	}

	calling, stop := context.WithCancel(ctx)
	defer stop()
	r.arrivals = newArrivals(max(l.hosts, len(limiters)))
	for i, limiter := range limiters {
		r.start(calling, i, limiter)
	}
	time.Sleep(warmUp - r.arrivals.elapsed())

	cpu := redis.cpu(ctx)
	from, trips := r.arrivals.elapsed(), r.trips.Load()
	time.Sleep(measured)
	until := r.arrivals.elapsed()
	seconds := (until - from).Seconds()
	o := outcome{
		tripRate: float64(r.trips.Load()-trips) / seconds,
		outages:  r.outages.Load(), failedWaits: r.failedWaits.Load(),
		otherCalls: r.otherCalls.Load(), otherFailed: r.otherFailed.Load(),
		redisCPU: (redis.cpu(ctx) - cpu).Seconds() / seconds,
	}
	stop()
	r.callers.Wait()

	o.callRate = float64(r.arrivals.between(from, until)) / seconds
	o.share, o.service = o.callRate/float64(l.quota), r.arrivals.service(until)
	o.busiestSecond, o.mostInFlight = r.arrivals.busiest(time.Second), r.arrivals.mostInFlight
	return o, redis.admin.Ping(ctx).Err() // the figures mean nothing if Redis has gone
}

func (r *loadRun) config() httpquota.Config {
	cfg := httpquota.Config{OnStoreError: r.policy, OnEvent: r.count, Rules: []httpquota.Rule{
		{Name: "load", Match: []string{"*.load.example"}, Limits: []httpquota.Limit{r.limit}, Mode: httpquota.Wait},
		{Name: "other", Match: []string{"other.example"}, Limits: []httpquota.Limit{httpquota.SlidingWindow(plenty, time.Minute)}},
	}}
	if r.hosts > 0 {
		cfg.Rules[0].Per = []httpquota.Key{httpquota.ByHost()}
		cfg.MaxWaiters = max(r.hosts, 100_000) // the default, unless -hosts needs more
	}
	return cfg
}

func (r *loadRun) count(_ context.Context, e httpquota.Event) {
	switch e.Kind {
	case httpquota.EventStoreCall:
		r.trips.Add(1)
	case httpquota.EventStoreDown:
		r.outages.Add(1)
	}
}

func (r *loadRun) open(redis *server) (limiters []*httpquota.Limiter, err error) {
	for _, distance := range r.distances {
		client := redis.client(distance)
		limiter, err := httpquota.New(httpquota.NewRedisStore(client), r.config())
		if err != nil {
			return nil, errors.Join(err, client.Close())
		}
		limiters = append(limiters, limiter)
		r.closers = append(r.closers, func() error { return errors.Join(limiter.Close(), client.Close()) })
	}
	return limiters, nil
}

func (r *loadRun) close() {
	var all sync.WaitGroup
	for _, closer := range r.closers {
		all.Go(func() { _ = closer() }) // the measurement is over
	}
	all.Wait()
}

// start sets the callers of one replica going until ctx ends.
func (r *loadRun) start(ctx context.Context, replica int, limiter *httpquota.Limiter) {
	for range r.waiters {
		r.callers.Go(func() { r.keepCalling(ctx, limiter, replica, "api.load.example") })
	}
	if r.hosts > 0 {
		other := limiter.Transport(silent)
		r.every(ctx, 20*time.Millisecond, func() {
			if err := get(ctx, other, "other.example"); ctx.Err() == nil {
				r.otherCalls.Add(1)
				if err != nil {
					r.otherFailed.Add(1)
				}
			}
		})
	}
	for host := range r.hosts {
		r.callers.Go(func() { r.keepCalling(ctx, limiter, host, fmt.Sprintf("h%d.load.example", host)) })
	}
	if r.updateEvery > 0 {
		r.every(ctx, r.updateEvery, func() {
			if err := limiter.Update(r.config()); err != nil {
				panic(err) // New has accepted the same Config
			}
		})
	}
}

// keepCalling makes one call after another, and credits them to a party: its replica, or its host.
func (r *loadRun) keepCalling(ctx context.Context, limiter *httpquota.Limiter, party int, host string) {
	transport := limiter.Transport(responder(func(*http.Request) *http.Response {
		r.arrivals.begin(party)
		defer r.arrivals.end()
		time.Sleep(r.lasts)
		return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}
	}))
	for ctx.Err() == nil {
		if get(ctx, transport, host) != nil && ctx.Err() == nil {
			r.failedWaits.Add(1)
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// every calls f now, and then after each interval until ctx ends.
func (r *loadRun) every(ctx context.Context, interval time.Duration, f func()) {
	r.callers.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(interval) {
			f()
		}
	})
}

func get(ctx context.Context, transport http.RoundTripper, host string) error {
	req := http.Request{Method: http.MethodGet, URL: &url.URL{Scheme: "https", Host: host, Path: "/"}}
	resp, err := transport.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return err
	}
	return resp.Body.Close()
}
