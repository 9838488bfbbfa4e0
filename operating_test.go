package httpquota_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/internal/redistest"
)

// namedTenants returns a tenantRule whose key is visible.
func namedTenants(limits ...httpquota.Limit) httpquota.Rule {
	r := tenantRule(limits...)
	r.Per[0] = r.Per[0].Visible()
	return r
}

// listedValues returns the visible values of the one stored bucket of the rule "tenant".
func (r replica) listedValues(t *testing.T) map[string]string {
	t.Helper()
	status, err := r.Status(t.Context(), "tenant")
	must(t, err)
	if len(status.Buckets) != 1 {
		t.Fatalf("got %+v, want one bucket", status.Buckets)
	}
	return status.Buckets[0].Values
}

// storedText returns the keys in Redis that match a pattern, and their values.
func storedText(t *testing.T, client *redistest.Client, pattern string) string {
	var text strings.Builder
	for _, key := range client.Keys(t.Context(), pattern).Val() {
		text.WriteString(key + " " + client.Get(t.Context(), key).Val() + " ")
	}
	return text.String()
}

func TestMakingAKeyVisibleKeepsItsBucket(t *testing.T) {
	onEveryStore(t, func(t *testing.T, store backend) {
		r, acme := newReplica(t, store(), failFast(tenantRule(perHour(3)...)), new(provider)), tenant(t.Context(), "acme")
		r.mustGet(t, acme)
		equal(t, "values of a secret key", len(r.listedValues(t)), 0)

		must(t, r.Update(failFast(namedTenants(perHour(3)...))))
		equal(t, "sent", r.offer(t, acme, 5), 2)
		operator := newReplica(t, store(), failFast(namedTenants(perHour(3)...)), nil)
		equal(t, "values", fmt.Sprint(operator.listedValues(t)), "map[label:tenant:acme]")

		must(t, r.Update(failFast(tenantRule(perHour(3)...))))
		equal(t, "values once the key is secret again", len(r.listedValues(t)), 0)
	})
}

func TestABucketThatIsOnlyPausedHasItsValues(t *testing.T) {
	onEveryStore(t, func(t *testing.T, store backend) {
		r := newReplica(t, store(), failFast(namedTenants()), nil)
		must(t, r.Pause(t.Context(), time.Minute, "tenant", "acme"))
		equal(t, "after Pause", r.listedValues(t)["label:tenant"], "acme")
	})
	onEveryStore(t, func(t *testing.T, store backend) {
		r := newReplica(t, store(), failFast(namedTenants()), answering(tooMany("Retry-After", "600")))
		r.mustGet(t, tenant(t.Context(), "acme"))
		time.Sleep(9 * time.Minute)
		equal(t, "after a 429", r.listedValues(t)["label:tenant"], "acme")
	})
}

func TestVisibleValuesAreBoundedAndStayText(t *testing.T) {
	values := map[string]string{"a" + strings.Repeat("é", 30_000): "a" + strings.Repeat("é", 127)} // cut between characters
	for _, name := range []string{"a;p 99 1;s b", "x=1&y=%2", "\x1b[2J\n\x00\xff", "Café 🚦", ""} {
		values[name] = name
	}
	onEveryStore(t, func(t *testing.T, store backend) {
		for name, want := range values {
			cfg := failFast(namedTenants(perHour(2)...))
			cfg.Namespace = fmt.Sprintf("n%.8x", name)
			r := newReplica(t, store(), cfg, new(provider))
			equal(t, "sent", r.offer(t, tenant(t.Context(), name), 3), 2)
			equal(t, "the value", r.listedValues(t)["label:tenant"], want)
		}
	})
}

func TestOnlyVisibleValuesReachRedis(t *testing.T) {
	redistest.Simulate(t, func(t *testing.T, server *redistest.Redis) {
		mixed := namedTenants(perHour(1)...)
		mixed.Per = append(mixed.Per, httpquota.ByLabel("token"))
		mixed.Overrides = []httpquota.Override{hourlyFor(2, "acme*", "hunter2")}
		r := newFragile(t, server, failFast(mixed))
		ctx := httpquota.WithLabel(tenant(t.Context(), "acme\x1b\n"), "token", "hunter2")
		equal(t, "sent", r.offer(t, ctx, 3), 2)

		stored := storedText(t, r.redis, "*:tenant:*")
		equal(t, "the visible value is stored", strings.Contains(stored, "acme"), true)
		equal(t, "a control character is stored", strings.ContainsFunc(stored, unicode.IsControl), false)
		told := fmt.Sprint(storedText(t, r.redis, "*"), r.listedValues(t), r.get(ctx, api), r.of(httpquota.EventRefused))
		equal(t, "times the secret shows", strings.Count(told, "hunter2")+r.logged("hunter2"), 0)
	})
}

func TestCredentialsCannotBeVisible(t *testing.T) {
	for _, header := range []string{"Authorization", "proxy-authorization", "COOKIE"} {
		r := rule()
		r.Per = []httpquota.Key{httpquota.ByHeader(header).Visible()}
		wantText(t, newError(failFast(r)), "Per[0]", "visible")
	}
}

func TestPingReportsTheStoreWhateverThePolicy(t *testing.T) {
	onEveryStore(t, func(t *testing.T, store backend) {
		r := newReplica(t, store(), failFast(), nil)
		must(t, r.Ping(t.Context()))
		r.Close()
		wantErr(t, r.Ping(t.Context()), httpquota.ErrClosed)
	})
	redistest.Simulate(t, func(t *testing.T, server *redistest.Redis) {
		r := newFragile(t, server, withPolicy(httpquota.Allow, rule(perHour(2)...)))
		must(t, r.Ping(t.Context()))
		equal(t, "used", r.used(t, "api"), 0)
		r.redis.SetFault(redistest.Down)
		wantErr(t, r.Ping(t.Context()), httpquota.ErrStoreUnavailable)

		r.redis.SetFault(nil)
		time.Sleep(10 * time.Second)
		must(t, r.Ping(t.Context()))

		r.redis.SetFault(silence(t))
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		wantErr(t, r.Ping(ctx), context.DeadlineExceeded)
	})
}

func TestEventsHaveTheCostAndSayWhoDecided(t *testing.T) {
	for _, policy := range []httpquota.StorePolicy{httpquota.Deny, httpquota.Allow, httpquota.LocalShare} {
		redistest.SimulateMini(t, func(t *testing.T, server *redistest.Redis) {
			r := newFragile(t, server, withPolicy(policy, rule(perHour(40)...)))
			ctx := httpquota.WithCost(t.Context(), "api", 7)
			r.mustGet(t, ctx)
			synctest.Wait()
			r.redis.SetFault(redistest.Down)
			for range 2 {
				_ = r.get(ctx, api) // the events tell what happened
			}
			var got []string
			for _, e := range append(r.of(httpquota.EventAdmitted), r.of(httpquota.EventRefused)...) {
				got = append(got, fmt.Sprint(e.Kind, " ", e.Cost, " ", e.Fallback))
			}
			equal(t, policy.String(), strings.Join(got, ", "), map[httpquota.StorePolicy]string{
				httpquota.Deny:       "admitted 7 false, refused 7 true, refused 7 true",
				httpquota.Allow:      "admitted 7 false, admitted 7 true, admitted 7 true",
				httpquota.LocalShare: "admitted 7 false, admitted 7 true, refused 7 true",
			}[policy])
		})
	}
}

func TestALimitsCountAndWindowCanBeReadBack(t *testing.T) {
	for limit, want := range map[httpquota.Limit]string{
		httpquota.Paced(9, time.Minute):                        "9 1m0s",
		httpquota.SlidingWindow(9, time.Second):                "9 1s",
		httpquota.FixedWindow(9, time.Hour):                    "9 1h0m0s",
		httpquota.CalendarWindow(9, httpquota.Day, time.UTC):   "9 24h0m0s",
		httpquota.CalendarWindow(9, httpquota.Month, time.UTC): "9 744h0m0s",
		httpquota.ClockWindow(9, 15*time.Minute, time.UTC):     "9 15m0s",
		httpquota.TokenBucket(9, time.Second, 40):              "9 1s",
		httpquota.MinInterval(time.Second):                     "1 1s",
		httpquota.Concurrency(9):                               "9 0s",
	} {
		equal(t, limit.String(), fmt.Sprint(limit.N(), " ", limit.Window()), want)
	}
}

func TestAVerdictDescribesItself(t *testing.T) {
	for verdict, want := range map[httpquota.Verdict]string{
		httpquota.AsUsual():                         "as usual",
		httpquota.Ignore().Cost(0):                  "ignore, cost 0",
		httpquota.PauseFor(time.Minute).On("app"):   "pause 1m, on rule app",
		httpquota.PauseFor(0):                       "back off",
		httpquota.AsUsual().Remaining(0, 0):         "0 left until the window ends",
		httpquota.AsUsual().Remaining(7, time.Hour): "7 left for 1h",
	} {
		equal(t, "the text", verdict.String(), want)
	}
}
