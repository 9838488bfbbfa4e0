package httpquota_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/httpquota/httpquota"
)

func TestStatusOfABucketAndOfARule(t *testing.T) {
	onEveryStore(t, func(t *testing.T, store backend) {
		slots, minute := httpquota.Concurrency(5), httpquota.SlidingWindow(2, time.Minute)
		cfg := waiting(tenantRule(slots, minute))
		r, operator := newReplica(t, store(), cfg, answering(remaining(40, 30))), newReplica(t, store(), cfg, nil)
		a := tenant(t.Context(), "a")
		r.mustGet(t, a)
		r.mustOpen(t, a)
		r.mustGet(t, tenant(t.Context(), "b"))
		r.start(a, api)
		time.Sleep(10*time.Second + ms)

		explained, err := r.Explain(request(t, a, "GET "+api))
		must(t, err)
		want := httpquota.Status{Buckets: []httpquota.BucketStatus{{
			ID:      explained[0].BucketID,
			Limits:  []httpquota.LimitStatus{{Limit: slots, Used: 1, Remaining: 4}, {Limit: minute, Used: 2, ResetIn: 50*time.Second - ms}},
			Waiters: 1, ProviderRemaining: 39, ProviderResetIn: 20*time.Second - ms,
		}}}
		for range 2 { // looking spends nothing
			if got, err := operator.Status(t.Context(), "tenant", "a"); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, %v\nwant %+v", got, err, want)
			}
		}
		all, err := operator.Status(t.Context(), "tenant")
		must(t, err)
		equal(t, "buckets", len(all.Buckets), 2)
	})
}

func TestPauseResumeAndReset(t *testing.T) {
	onEveryStore(t, func(t *testing.T, store backend) {
		cfg, ctx := failFast(tenantRule(perHour(2)...)), t.Context()
		r, operator := newReplica(t, store(), cfg, new(provider)), newReplica(t, store(), cfg, nil)
		sent := func(name string) int {
			time.Sleep(time.Second) // for the replica to notice
			return r.offer(t, tenant(ctx, name), 3)
		}
		must(t, operator.Pause(ctx, time.Minute, "tenant", "a"))
		wantRefusal(t, r.get(tenant(ctx, "a"), api), "tenant", httpquota.ReasonPaused, time.Minute)
		equal(t, "beside a paused bucket", sent("b"), 2)

		must(t, operator.Pause(ctx, time.Hour, "tenant"))
		status, err := operator.Status(ctx, "tenant")
		must(t, err)
		equal(t, "the rule's pause", status.PausedFor, time.Hour)
		equal(t, "in a new bucket of a paused rule", sent("c"), 0)

		must(t, operator.Resume(ctx, "tenant"))
		equal(t, "after resuming", sent("a")+sent("b")+sent("c"), 4)

		must(t, operator.Reset(ctx, "tenant", "a"))
		equal(t, "after resetting one bucket", sent("a")+sent("b"), 2)
		must(t, operator.Reset(ctx, "tenant"))
		equal(t, "after resetting the rule", sent("a")+sent("b")+sent("c"), 6)
	})
}

func TestResumeWakesWaitersEverywhere(t *testing.T) {
	onEveryStore(t, func(t *testing.T, store backend) {
		r, operator := newReplica(t, store(), waiting(rule()), new(provider)), newReplica(t, store(), waiting(rule()), nil)
		must(t, operator.Pause(t.Context(), time.Hour, "api"))
		err := r.get(httpquota.WithMaxWait(t.Context(), time.Minute), api)
		wantRefusal(t, err, "api", httpquota.ReasonWaitTooLong, time.Hour)
		wantText(t, err, "is paused")
		call := r.start(t.Context(), api)
		must(t, operator.Resume(t.Context(), "api"))
		between(t, "wait", took(func() { wantErr(t, <-call, nil) }), 0, time.Second)
	})
}

func TestOperatorsMistakes(t *testing.T) {
	inMemory(t, func(t *testing.T, store backend) {
		r := newReplica(t, store(), failFast(tenantRule()), nil)
		wantText(t, r.Reset(t.Context(), "nope"), `no rule named "nope"`)
		wantText(t, r.Resume(t.Context(), "tenant", "a", "b"), "label:tenant", "1 key values")
		wantText(t, r.Pause(t.Context(), 0, "tenant"), "more than zero")
		r.Close()
		wantErr(t, r.Reset(t.Context(), "tenant"), httpquota.ErrClosed)
	})
}

func TestShadowRuleReportsAndHoldsNothingBack(t *testing.T) {
	onEveryStore(t, func(t *testing.T, store backend) {
		var j journal
		trial := tenantRule(httpquota.SlidingWindow(3, time.Hour), httpquota.Concurrency(100))
		trial.Shadow = true
		r := newReplica(t, store(), j.attach(failFast(trial, rule(perHour(10)...))), new(provider))
		r.mustGet(t, httpquota.WithCost(t.Context(), "tenant", 50))
		equal(t, "sent", r.offer(t, t.Context(), 20), 9)
		equal(t, "counted", r.used(t, "tenant"), 3)
		equal(t, "would have refused", len(j.of(httpquota.EventShadowRefused)), 7)
		wantErr(t, j.of(httpquota.EventShadowRefused)[0].Err, httpquota.ErrCostTooHigh)
		wantErr(t, j.of(httpquota.EventShadowRefused)[1].Err, httpquota.ErrQuotaExceeded)
		equal(t, "logged", j.logged("would have refused"), 1)
	})
}

func TestExplain(t *testing.T) {
	search := tenantRule()
	search.Costs = []httpquota.Cost{{"api.test/search", 5}}
	r := newReplica(t, httpquota.NewMemoryStore(), failFast(
		search, rule(),
		httpquota.Rule{Name: "posts", Match: []string{"POST api.test"}},
		httpquota.Rule{Name: "rest", Match: []string{"api.test"}, Except: []string{"api.test/search"}},
		httpquota.Rule{Name: "batch", Match: []string{"api.test"}, When: map[string]string{"class": "batch"}},
		httpquota.Rule{Name: "sms"},
	), nil)
	got, err := r.Explain(request(t, t.Context(), "GET "+api+"search"))
	must(t, err)
	for i := range got {
		equal(t, got[i].Rule+" has a bucket", len(got[i].BucketID) == 32, got[i].Applies)
		got[i].BucketID = ""
	}
	want := []httpquota.Explanation{
		{Rule: "tenant", Applies: true, Cost: 5, MissingKeys: search.Per, GetsFeedback: true},
		{Rule: "api", Applies: true, Cost: 1},
		{Rule: "posts", Why: `"POST api.test": the method is GET, not POST`},
		{Rule: "rest", Why: `it makes an exception of "api.test/search"`},
		{Rule: "batch", Why: `the call lacks the label "class" with the value "batch"`},
		{Rule: "sms", Why: "it has no patterns, so only Acquire reaches it"},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestStatusOfOneBucketShowsAPauseOfItsWholeRule(t *testing.T) {
	onEveryStore(t, func(t *testing.T, store backend) {
		r, ctx := newReplica(t, store(), failFast(tenantRule(perHour(2)...)), nil), t.Context()
		paused := func() [2]time.Duration {
			status, err := r.Status(ctx, "tenant", "a")
			must(t, err)
			return [2]time.Duration{status.PausedFor, status.Buckets[0].PausedFor}
		}
		must(t, r.Pause(ctx, time.Hour, "tenant", "a"))
		equal(t, "the rule's and the bucket's pause", paused(), [2]time.Duration{0, time.Hour})
		must(t, r.Pause(ctx, time.Minute, "tenant"))
		equal(t, "the rule's and the bucket's pause", paused(), [2]time.Duration{time.Minute, time.Hour})
	})
}

func TestExplainNamesTheSameMissingLabelEveryTime(t *testing.T) {
	picky := rule()
	picky.When = map[string]string{"tier": "1", "class": "batch", "zone": "eu"}
	for range 20 {
		got, err := newReplica(t, httpquota.NewMemoryStore(), failFast(picky), nil).Explain(request(t, t.Context(), "GET "+api))
		must(t, err)
		equal(t, "why", got[0].Why, `the call lacks the label "class" with the value "batch"`)
	}
}
