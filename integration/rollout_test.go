package integration

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/internal/model"
	"github.com/httpquota/httpquota/internal/redistest"
)

// These tests put replicas of the first release and of this one in one
// namespace. Redis is real, and its scripts read a simulated clock.

// A sharedLimit is one limit as each release declares it.
type sharedLimit struct {
	name  string
	limit httpquota.Limit
	old   oldRule
	judge model.Quota // nil for slots
	lasts time.Duration
	quota int // calls in 20 s
}

func sharedLimits() []sharedLimit {
	const s, call = time.Second, 30 * time.Millisecond
	one := func(l oldLimit) oldRule { return oldRule{limits: []oldLimit{l}} }
	return []sharedLimit{
		{"sliding", httpquota.SlidingWindow(10, s), one(oldLimit{'s', 10, 0, s}), model.Rolling(10, s), call, 200},
		{"paced", httpquota.Paced(10, s), one(oldLimit{'s', 10, 0, s}), model.Rolling(10, s), call, 200},
		{"fixed", httpquota.FixedWindow(10, s), one(oldLimit{'f', 10, 0, s}), model.FirstCall(10, s), call, 200},
		{"calendar", httpquota.CalendarWindow(10, httpquota.Second, time.UTC), one(oldLimit{'c', 10, 0, s}), model.Aligned(10, s), call, 200},
		{"token bucket", httpquota.TokenBucket(10, s, 5), one(oldLimit{'t', 5, 10, s}), model.Bucket(5, s/10), call, 205},
		{"interval", httpquota.MinInterval(s / 2), one(oldLimit{'i', 1, 0, s / 2}), model.Gap(s / 2), call, 40},
		{"slots", httpquota.Concurrency(3), oldRule{slots: 3}, nil, 300 * time.Millisecond, 200},
	}
}

func rollOutRule(limits ...httpquota.Limit) httpquota.Rule {
	return httpquota.Rule{Name: "api", Match: []string{"*"}, Limits: limits, Margin: rollOutMargin}
}

// A responder is a provider with no network in front of it.
type responder func(*http.Request) *http.Response

func (r responder) RoundTrip(req *http.Request) (*http.Response, error) { return r(req), nil }

// answer builds a response from a status, and header names and values.
func answer(status int, header ...string) *http.Response {
	resp := &http.Response{StatusCode: status, Header: make(http.Header), Body: http.NoBody}
	for i := 0; i < len(header); i += 2 {
		resp.Header.Set(header[i], header[i+1])
	}
	return resp
}

// newUpgraded returns a replica of this release, which calls the provider at any URL.
func newUpgraded(t *testing.T, server *redistest.Redis, rule httpquota.Rule, provider responder) *replica {
	r := newReplica(t, server.Client(), httpquota.Config{Rules: []httpquota.Rule{rule}})
	r.http = r.Client(&http.Client{Transport: provider})
	return r
}

const anyURL = "https://api.test/"

func agreeable(*http.Request) *http.Response { return answer(http.StatusOK) }

// A rollOutProvider judges the calls of both releases together.
type rollOutProvider struct {
	sharedLimit
	timed             model.Provider
	inFlight, tooMany atomic.Int64
}

func (p *rollOutProvider) serve(sent *atomic.Int64) {
	sent.Add(1)
	defer p.inFlight.Add(-1)
	if inFlight := p.inFlight.Add(1); p.judge == nil && inFlight > p.old.slots || p.judge != nil && !p.timed.Arrive() {
		p.tooMany.Add(1)
	}
	time.Sleep(p.lasts)
}

// Two replicas of one release wait from the start, and two of the other join
// them. Both kinds wait together for 10 s, and then the first kind leaves.
func TestRollOutNeverOverspends(t *testing.T) {
	t.Parallel()
	const callers, stay, join = 6, 15 * time.Second, 5*time.Second - time.Millisecond
	for _, shared := range sharedLimits() {
		for direction, joins := range map[string]struct{ old, upgraded time.Duration }{"upgrade": {0, join}, "rollback": {join, 0}} {
			t.Run(shared.name+"/"+direction, func(t *testing.T) {
				redistest.SimulateReal(t, func(t *testing.T, server *redistest.Redis) {
					p := &rollOutProvider{sharedLimit: shared, timed: model.Provider{Quota: shared.judge}}
					var byOld, byUpgraded atomic.Int64
					var all sync.WaitGroup
					visit := func(after time.Duration, run func(context.Context)) {
						all.Go(func() {
							time.Sleep(after)
							ctx, leave := context.WithCancel(httpquota.WithMode(t.Context(), httpquota.Wait))
							time.AfterFunc(stay, leave)
							run(ctx)
						})
					}
					for range 2 {
						old := newOldReplica(t, server.Client(), shared.old)
						visit(joins.old, func(ctx context.Context) { old.saturate(ctx, callers, func() { p.serve(&byOld) }) })
						upgraded := newUpgraded(t, server, rollOutRule(shared.limit), func(*http.Request) *http.Response {
							p.serve(&byUpgraded)
							return answer(http.StatusOK)
						})
						for range callers {
							visit(joins.upgraded, func(ctx context.Context) { keepCalling(ctx, t, upgraded) })
						}
					}
					all.Wait()

					old, upgraded := int(byOld.Load()), int(byUpgraded.Load())
					t.Logf("%d old and %d upgraded calls, of %d", old, upgraded, shared.quota)
					if n := p.tooMany.Load(); n > 0 {
						t.Errorf("%d calls were past the limit", n)
					}
					if min(old, upgraded) < shared.quota/8 || old+upgraded < shared.quota*3/4 {
						t.Errorf("%d old and %d upgraded calls: want an eighth of %d from each, and three quarters in all", old, upgraded, shared.quota)
					}
				})
			})
		}
	}
}

func keepCalling(ctx context.Context, t *testing.T, r *replica) {
	for ctx.Err() == nil {
		if err := r.get(ctx, anyURL); err != nil && ctx.Err() == nil {
			t.Error(err)
			return
		}
	}
}

// A slot's lease lasts 10 s, so each release must see the other renew it.
func TestRollOutKeepsSlotsThroughLongCalls(t *testing.T) {
	t.Parallel()
	redistest.SimulateReal(t, func(t *testing.T, server *redistest.Redis) {
		old := newOldReplica(t, server.Client(), oldRule{slots: 2})
		upgraded := newUpgraded(t, server, rollOutRule(httpquota.Concurrency(2)), agreeable)
		permit, err := upgraded.Acquire(t.Context(), "api")
		must(t, err)
		wantGranted(t, "beside an upgraded replica's call", old.take(2), 1)
		for range 10 {
			time.Sleep(3 * time.Second)
			wantGranted(t, "with both slots held", old.take(1), 0) // also renews its lease
			upgraded.wantSpent(t, anyURL)
		}
		permit.Release()
		time.Sleep(time.Second)
		wantGranted(t, "after a release", old.take(2), 1)
		old.finish(2)
		upgraded.spend(t, anyURL, 1)
	})
}

func wantGranted(t *testing.T, when string, got, want int64) {
	t.Helper()
	if got != want {
		t.Errorf("%s, the old replica was granted %d calls, want %d", when, got, want)
	}
}

func TestRollOutPausesCrossBothWays(t *testing.T) {
	t.Parallel()
	const pause = 30 * time.Second
	sliding := oldRule{limits: []oldLimit{{'s', 100, 0, time.Second}}, tenant: "acme"}
	throttled := func(*http.Request) *http.Response { return answer(http.StatusTooManyRequests, "Retry-After", "30") }
	acme := func(t *testing.T) context.Context { return httpquota.WithLabel(t.Context(), "tenant", "acme") }

	for name, start := range map[string]func(*testing.T, *oldReplica, *replica){
		"an old replica's 429": func(_ *testing.T, old *oldReplica, _ *replica) {
			old.send(amendOp(oldReport, oldStop, pause.Microseconds(), 0, 0))
		},
		"an old operator's pause": func(_ *testing.T, old *oldReplica, _ *replica) {
			old.send(amendOp(oldPause, pause.Microseconds()))
		},
		"an old operator's pause of the whole rule": func(_ *testing.T, old *oldReplica, _ *replica) {
			old.send(oldOp{oldPause, []int64{pause.Microseconds()}, []int64{}, 0, 3, 1, 0, 0})
		},
		"an upgraded replica's 429": func(t *testing.T, _ *oldReplica, r *replica) {
			if err := r.get(acme(t), anyURL); !errors.Is(err, errThrottled) {
				t.Fatalf("got %v, want a 429", err)
			}
		},
		"an upgraded operator's pause": func(t *testing.T, _ *oldReplica, r *replica) {
			must(t, r.Pause(t.Context(), pause, "api", "acme"))
		},
		"an upgraded operator's pause of the whole rule": func(t *testing.T, _ *oldReplica, r *replica) {
			must(t, r.Pause(t.Context(), pause, "api"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			redistest.SimulateReal(t, func(t *testing.T, server *redistest.Redis) {
				rule := rollOutRule(httpquota.SlidingWindow(100, time.Second))
				rule.Per = []httpquota.Key{httpquota.ByLabel("tenant")}
				start(t, newOldReplica(t, server.Client(), sliding), newUpgraded(t, server, rule, throttled))
				synctest.Wait()

				old, upgraded := newOldReplica(t, server.Client(), sliding), newUpgraded(t, server, rule, agreeable)
				for _, after := range []time.Duration{0, pause - time.Second} {
					time.Sleep(after)
					wantGranted(t, "during the pause", old.take(1), 0)
					err := upgraded.get(acme(t), anyURL)
					if refusal, ok := errors.AsType[*httpquota.QuotaError](err); !ok || refusal.Reason != httpquota.ReasonPaused {
						t.Errorf("during the pause, the upgraded replica got %v", err)
					}
				}
				time.Sleep(2 * time.Second)
				wantGranted(t, "after the pause", old.take(1), 1)
				must(t, upgraded.get(acme(t), anyURL))
			})
		})
	}
}
