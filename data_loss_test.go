package httpquota_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/internal/redistest"
)

// flush makes Redis lose everything.
func flush(t *testing.T, server *redistest.Redis) {
	time.Sleep(ms)
	must(t, server.Client().FlushAll(t.Context()).Err())
}

// snapshot returns a function that takes Redis back to what it holds now, as a failover to a copy that lags does.
func snapshot(t *testing.T, server *redistest.Redis) (failOver func()) {
	client, values := server.Client(), make(map[string]string)
	for _, key := range client.Keys(t.Context(), "*").Val() {
		values[key] = client.Get(t.Context(), key).Val()
	}
	return func() {
		flush(t, server)
		for key, value := range values {
			must(t, client.Set(t.Context(), key, value, 48*time.Hour).Err())
		}
	}
}

// spend makes n calls, one after another.
func (r replica) spend(t *testing.T, n int) {
	t.Helper()
	for range n {
		r.mustGet(t, t.Context())
	}
}

// usedInRedis asks a new replica, which has no copy to hand in.
func usedInRedis(t *testing.T, server *redistest.Redis, cfg httpquota.Config) int {
	r := newFragile(t, server, cfg)
	defer r.Close()
	return r.used(t, "api")
}

// eachDailyLimit runs test with a cap of 20 a day, of each kind.
func eachDailyLimit(t *testing.T, test func(*testing.T, *redistest.Redis, httpquota.Config)) {
	const day = 24 * time.Hour
	for i, limit := range []httpquota.Limit{
		httpquota.CalendarWindow(20, httpquota.Day, time.UTC), httpquota.SlidingWindow(20, day),
		httpquota.FixedWindow(20, day), httpquota.TokenBucket(20, day, 20),
	} {
		simulate := redistest.SimulateReal
		if i == 0 {
			simulate = redistest.Simulate
		}
		t.Run(limit.String(), func(t *testing.T) {
			simulate(t, func(t *testing.T, server *redistest.Redis) { test(t, server, failFast(rule(limit))) })
		})
	}
}

func TestWhatWasSpentSurvivesALoss(t *testing.T) {
	eachDailyLimit(t, func(t *testing.T, server *redistest.Redis, cfg httpquota.Config) {
		r := newFragile(t, server, cfg)
		r.spend(t, 5)
		failOver := snapshot(t, server)
		r.spend(t, 5)
		failOver()
		r.spend(t, 5)
		equal(t, "used after a failover", usedInRedis(t, server, cfg), 15)
		equal(t, "events", len(r.of(httpquota.EventDataLost)), 1)
		equal(t, "log lines", r.logged("lost data"), 1)

		time.Sleep(time.Minute)
		flush(t, server)
		equal(t, "sent after a flush", r.offer(t, t.Context(), 20), 5)
		equal(t, "events in all", len(r.of(httpquota.EventDataLost)), 2)
	})
}

func TestNewestCopyCountsWithWhatWasSpentSince(t *testing.T) {
	eachDailyLimit(t, func(t *testing.T, server *redistest.Redis, cfg httpquota.Config) {
		oldest, older, newest := newFragile(t, server, cfg), newFragile(t, server, cfg), newFragile(t, server, cfg)
		oldest.spend(t, 1)
		time.Sleep(ms)
		older.spend(t, 2)
		time.Sleep(ms)
		newest.spend(t, 7)
		flush(t, server)

		newFragile(t, server, cfg).spend(t, 1) // it knows of no loss
		older.spend(t, 2)
		equal(t, "used with the older copy", usedInRedis(t, server, cfg), 1+3+2)
		newest.spend(t, 1)
		oldest.spend(t, 1)
		equal(t, "used with all the copies", usedInRedis(t, server, cfg), 1+10+2+2)
		time.Sleep(5 * time.Second)
		equal(t, "sent", oldest.offer(t, t.Context(), 20), 5)
	})
}

func TestOlderCopyOverspendsOnlyUntilTheNewestIsBack(t *testing.T) {
	eachDailyLimit(t, func(t *testing.T, server *redistest.Redis, cfg httpquota.Config) {
		older, newer := newFragile(t, server, cfg), newFragile(t, server, cfg)
		older.spend(t, 17)
		time.Sleep(ms)
		newer.spend(t, 3)
		flush(t, server)

		older.spend(t, 1) // its copy has room for three
		time.Sleep(2 * time.Second)
		equal(t, "sent once the idle replica has handed in", older.offer(t, t.Context(), 20), 0)
		equal(t, "used", usedInRedis(t, server, cfg), 17+3+1)
	})
}

func TestFailoverIsNoticedAfterOthersHaveWritten(t *testing.T) {
	eachDailyLimit(t, func(t *testing.T, server *redistest.Redis, cfg httpquota.Config) {
		unaware, witness := newFragile(t, server, cfg), newFragile(t, server, cfg)
		unaware.spend(t, 3)
		failOver := snapshot(t, server)
		unaware.Close()
		witness.spend(t, 2)
		witness.redis.SetFault(redistest.Down)
		failOver()
		time.Sleep(2 * time.Second)
		newFragile(t, server, cfg).spend(t, 4) // more writes than were lost
		witness.redis.SetFault(nil)
		time.Sleep(2 * time.Second)
		equal(t, "used", usedInRedis(t, server, cfg), 3+2+4)
		equal(t, "events", len(witness.of(httpquota.EventDataLost)), 1)
	})
}

func TestCopyComesWithARepeatedReply(t *testing.T) {
	redistest.Simulate(t, func(t *testing.T, server *redistest.Redis) {
		r := newFragile(t, server, failFast(rule(perHour(5)...)))
		r.redis.SetFault(func(run func() error) error { return errors.Join(run(), run()) })
		r.spend(t, 3)
		flush(t, server)
		equal(t, "sent", r.offer(t, t.Context(), 5), 2)
	})
}

func TestIdleReplicaHandsInAllItsCopies(t *testing.T) {
	redistest.SimulateReal(t, func(t *testing.T, server *redistest.Redis) {
		const tenants = 300
		cfg := failFast(tenantRule(perHour(1)...))
		everyone := func(r fragile) (sent int) {
			for i := range tenants {
				sent += r.offer(t, tenant(t.Context(), fmt.Sprint(i)), 1)
			}
			return sent
		}
		idle := newFragile(t, server, cfg)
		equal(t, "sent", everyone(idle), tenants)
		time.Sleep(20 * time.Second)
		flush(t, server)
		time.Sleep(1500 * ms)
		equal(t, "sent by a new replica", everyone(newFragile(t, server, cfg)), 0)
		equal(t, "events", len(idle.of(httpquota.EventDataLost)), 1)
	})
}

func TestLossUndoesNoRefund(t *testing.T) {
	eachDailyLimit(t, func(t *testing.T, server *redistest.Redis, cfg httpquota.Config) {
		higher, newer := newFragile(t, server, cfg), newFragile(t, server, cfg)
		first, second := newer.estimate(t, 10), newer.estimate(t, 5)
		higher.spend(t, 1)
		must(t, first.Settle("api", 2))
		flush(t, server)
		higher.spend(t, 1)
		must(t, second.Settle("api", 4)) // of a call from before the loss
		equal(t, "used", usedInRedis(t, server, cfg), 2+4+1+1)
	})
}

func TestLossUndoesNoResetThatAReplicaHasSeen(t *testing.T) {
	eachDailyLimit(t, func(t *testing.T, server *redistest.Redis, cfg httpquota.Config) {
		r, operator := newFragile(t, server, cfg), newFragile(t, server, cfg)
		r.spend(t, 9)
		must(t, operator.Reset(t.Context(), "api"))
		r.spend(t, 1)
		equal(t, "used after a reset", r.used(t, "api"), 1)
		equal(t, "a reset is taken for a loss", len(r.of(httpquota.EventDataLost)), 0)

		must(t, operator.Reset(t.Context(), "api"))
		flush(t, server)
		r.spend(t, 2)
		equal(t, "used once the operator's replica has handed in", operator.used(t, "api"), 2)

		must(t, operator.Reset(t.Context(), "api"))
		operator.Close()
		time.Sleep(2 * time.Second) // r sees it without a call
		flush(t, server)
		equal(t, "used after a reset that an idle replica saw", r.used(t, "api"), 0)
	})
}

func TestCopyFromBeforeALossDoesNotUndoALaterReset(t *testing.T) {
	eachDailyLimit(t, func(t *testing.T, server *redistest.Redis, cfg httpquota.Config) {
		early, late := newFragile(t, server, cfg), newFragile(t, server, cfg)
		early.spend(t, 1)
		late.spend(t, 9)
		flush(t, server)
		must(t, early.Reset(t.Context(), "api"))
		equal(t, "used", late.used(t, "api"), 0)
	})
}

func TestResetBucketsAreNotListed(t *testing.T) {
	onEveryStore(t, func(t *testing.T, store backend) {
		r := newReplica(t, store(), failFast(tenantRule(perHour(5)...)), new(provider))
		r.mustGet(t, tenant(t.Context(), "a"))
		r.mustGet(t, tenant(t.Context(), "b"))
		must(t, r.Reset(t.Context(), "tenant", "a"))
		status, err := r.Status(t.Context(), "tenant")
		must(t, err)
		equal(t, "buckets", len(status.Buckets), 1)
	})
}

func TestRestoredWindowSlidesAsItWouldHave(t *testing.T) {
	redistest.Simulate(t, func(t *testing.T, server *redistest.Redis) {
		r := newFragile(t, server, failFast(rule(httpquota.SlidingWindow(6, time.Hour))))
		for range 3 {
			r.spend(t, 2)
			time.Sleep(15 * time.Minute)
		}
		flush(t, server)
		wantRefusal(t, r.get(t.Context(), api), "api", httpquota.ReasonSpent, 15*time.Minute-ms)
		time.Sleep(15 * time.Minute)
		equal(t, "sent", r.offer(t, t.Context(), 6), 2)
	})
}

func TestPausesSurviveALoss(t *testing.T) {
	redistest.Simulate(t, func(t *testing.T, server *redistest.Redis) {
		cfg, ctx := failFast(tenantRule(perHour(5)...)), t.Context()
		r := newReplica(t, httpquota.NewRedisStore(server.Client()), cfg, answering(tooMany("Retry-After", "600")))
		r.mustGet(t, tenant(ctx, "throttled"))
		must(t, r.Pause(ctx, time.Minute, "tenant"))
		flush(t, server)
		time.Sleep(2*time.Second - ms)
		other := newFragile(t, server, cfg)
		wantRefusal(t, other.get(tenant(ctx, "any"), api), "tenant", httpquota.ReasonPaused, 58*time.Second)
		wantRefusal(t, other.get(tenant(ctx, "throttled"), api), "tenant", httpquota.ReasonPaused, 598*time.Second)

		must(t, other.Resume(ctx, "tenant"))
		r.mustGet(t, tenant(ctx, "throttled"))
	})
}

func TestLossOverspendsNoShortWindowAndNoSlots(t *testing.T) {
	redistest.Simulate(t, func(t *testing.T, server *redistest.Redis) {
		cfg := failFast(rule(httpquota.SlidingWindow(10, time.Second)), httpquota.Rule{Name: "jobs", Limits: []httpquota.Limit{httpquota.Concurrency(2)}})
		stale, busy := newFragile(t, server, cfg), newFragile(t, server, cfg)
		acquire := func(r fragile) error {
			_, err := r.Acquire(t.Context(), "jobs")
			return err
		}
		stale.spend(t, 1)
		busy.spend(t, 9)
		must(t, acquire(stale))
		must(t, acquire(busy))
		flush(t, server)
		equal(t, "sent at once", stale.offer(t, t.Context(), 10), 0)
		wantErr(t, acquire(stale), httpquota.ErrQuotaExceeded)

		time.Sleep(2 * time.Second)
		equal(t, "sent later", stale.offer(t, t.Context(), 20), 10)
		equal(t, "a third slot is refused as", refusal(t, acquire(stale)).Reason, httpquota.ReasonSpent)
	})
}

func TestBucketThatEndsIsNoLoss(t *testing.T) {
	redistest.Simulate(t, func(t *testing.T, server *redistest.Redis) {
		cfg := waiting(rule(httpquota.MinInterval(time.Minute)))
		r := newFragile(t, server, cfg)
		r.spend(t, 2)
		time.Sleep(10 * time.Minute)
		r.spend(t, 1)
		server.SetSkew(time.Hour)
		r.spend(t, 1)
		equal(t, "events", len(r.of(httpquota.EventDataLost)), 0)
	})
}

func TestBudgetSurvivesALossExactly(t *testing.T) {
	redistest.Simulate(t, func(t *testing.T, server *redistest.Redis) {
		const budget, large = 1_000_000_000_000_000, 333_333_333_333_331
		cfg := failFast(rule(httpquota.Budget(budget, httpquota.Month, time.UTC)))
		older, newer := newFragile(t, server, cfg), newFragile(t, server, cfg)
		spend := func(r fragile, cost int) int { return r.offer(t, httpquota.WithCost(t.Context(), "api", cost), 1) }
		spend(older, large)
		spend(newer, large+1)
		flush(t, server)
		spend(older, large+2)
		equal(t, "used", newer.used(t, "api"), budget-4)
		equal(t, "sent at one more than is left", spend(newer, 5), 0)
		equal(t, "sent at what is left", spend(newer, 4), 1)
	})
}
