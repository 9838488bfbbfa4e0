package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-redis/redis_rate/v10"
	"github.com/redis/go-redis/v9"
	ulule "github.com/ulule/limiter/v3"
	ululeredis "github.com/ulule/limiter/v3/drivers/store/redis"

	"github.com/httpquota/httpquota"
)

// A quota is n per window for each of some keys.
type quota struct {
	n      int
	window time.Duration
	keys   []string
}

func tokens(n int) []string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprintf("Bearer %032d", i)
	}
	return keys
}

// A decider decides one call for the i'th key. It returns zero if the call is
// admitted, and otherwise when to try again.
type decider func(i int) (retry time.Duration, err error)

// A contender is a library, set up one way.
type contender struct {
	name string
	open func(context.Context, *redis.Client, quota) (decide decider, stop func() error, err error)
}

// on opens the contender, which takes over the client.
func (c contender) on(ctx context.Context, client *redis.Client, q quota) (decider, func(), error) {
	decide, stop, err := c.open(ctx, client, q)
	if err != nil {
		return nil, nil, errors.Join(err, client.Close())
	}
	return decide, func() { _, _ = stop(), client.Close() }, nil
}

func nothing() error { return nil }

// redisRate is a token bucket. A burst of zero is the quota's n.
func redisRate(name string, burst int) contender {
	return contender{name, func(ctx context.Context, client *redis.Client, q quota) (decider, func() error, error) {
		limiter, limit := redis_rate.NewLimiter(client), redis_rate.Limit{Rate: q.n, Period: q.window, Burst: burst}
		if burst == 0 {
			limit.Burst = q.n
		}
		return func(i int) (time.Duration, error) {
			result, err := limiter.Allow(ctx, q.keys[i], limit)
			if err != nil || result.Allowed > 0 {
				return 0, err
			}
			return max(result.RetryAfter, 1), nil
		}, nothing, nil
	}}
}

var ululeLimiter = contender{"ulule/limiter", func(ctx context.Context, client *redis.Client, q quota) (decider, func() error, error) {
	store, err := ululeredis.NewStore(client)
	limiter := ulule.New(store, ulule.Rate{Period: q.window, Limit: int64(q.n)})
	return func(i int) (time.Duration, error) {
		result, err := limiter.Get(ctx, q.keys[i])
		if err != nil || !result.Reached {
			return 0, err
		}
		return 10 * time.Millisecond, nil // it gives the reset only to the second
	}, nothing, err
}}

var peers = []contender{redisRate("redis_rate", 0), ululeLimiter}

type limitKind func(int, time.Duration) httpquota.Limit

func tokenBucket(n int, per time.Duration) httpquota.Limit { return httpquota.TokenBucket(n, per, n) }

func ours(kind limitKind, mode httpquota.Mode) contender {
	return contender{"httpquota", func(ctx context.Context, client *redis.Client, q quota) (decider, func() error, error) {
		cfg := httpquota.Config{Mode: mode, Rules: []httpquota.Rule{perToken("api", kind(q.n, q.window))}}
		return transportDecider(ctx, httpquota.NewRedisStore(client), cfg, silent, q.keys)
	}}
}

// oursWithCounts fails fast, and calls a provider that reports its count.
func oursWithCounts(kind limitKind) contender {
	return contender{"httpquota", func(ctx context.Context, client *redis.Client, q quota) (decider, func() error, error) {
		cfg := httpquota.Config{Rules: []httpquota.Rule{perToken("api", kind(q.n, q.window))}}
		return transportDecider(ctx, httpquota.NewRedisStore(client), cfg, counting(q), q.keys)
	}}
}

func perToken(name string, limits ...httpquota.Limit) httpquota.Rule {
	return httpquota.Rule{Name: name, Match: []string{"api.example.com/v1/"}, Per: []httpquota.Key{httpquota.ByHeader("Authorization")}, Limits: limits}
}

// transportDecider decides through RoundTrip, so that matching the request,
// hashing its key and reading the response are all in the figure.
func transportDecider(ctx context.Context, store httpquota.Store, cfg httpquota.Config, base http.RoundTripper, keys []string) (decider, func() error, error) {
	requests := make([]*http.Request, len(keys))
	for i, key := range keys {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://api.example.com/v1/items/42", nil)
		if err != nil {
			return nil, nil, err
		}
		req.Header.Set("Authorization", key)
		requests[i] = req
	}
	limiter, err := httpquota.New(store, cfg)
	if err != nil {
		return nil, nil, err
	}
	transport := limiter.Transport(base)
	return func(i int) (time.Duration, error) {
		_, err := transport.RoundTrip(requests[i])
		if refusal, ok := errors.AsType[*httpquota.QuotaError](err); ok {
			return refusal.RetryAfter, nil
		}
		return 0, err
	}, limiter.Close, nil
}

// A responder is a provider with no network in front of it.
type responder func(*http.Request) *http.Response

func (r responder) RoundTrip(req *http.Request) (*http.Response, error) { return r(req), nil }

var (
	bareOK = &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}

	// silent says nothing of its quota, and costs nothing.
	silent = responder(func(*http.Request) *http.Response { return bareOK })
)

// counting reports one call fewer left in each reply. Making the headers is
// part of our figure, and no part of the peers'.
func counting(q quota) responder {
	limit, reset := []string{strconv.Itoa(q.n)}, []string{strconv.Itoa(int(q.window.Seconds()))}
	var used atomic.Int64
	return func(*http.Request) *http.Response {
		remaining := []string{strconv.FormatInt(int64(q.n)-used.Add(1), 10)}
		header := http.Header{"X-Ratelimit-Limit": limit, "X-Ratelimit-Remaining": remaining, "X-Ratelimit-Reset": reset}
		return &http.Response{StatusCode: http.StatusOK, Header: header, Body: http.NoBody}
	}
}
