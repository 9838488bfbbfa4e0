package engine_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/model"
	"github.com/httpquota/httpquota/internal/redistest"
)

// quotaOf returns the provider's side of a limit, whose Refill must divide its Window.
func quotaOf(l engine.Limit) model.Quota {
	window := l.Window.Duration()
	switch l.Kind {
	case engine.Fixed:
		return model.FirstCall(l.N, window)
	case engine.Sliding:
		return model.Rolling(l.N, window)
	case engine.Calendar:
		return model.Aligned(l.N, window)
	case engine.TokenBucket:
		return model.Bucket(l.N, window/time.Duration(l.Refill))
	}
	return model.Gap(window)
}

// forSeeds runs test with a fresh twin for each seed.
func forSeeds(t *testing.T, test func(t *testing.T, r *rand.Rand, p *pair, steps int)) {
	redistest.Simulate(t, func(t *testing.T, server *redistest.Redis) {
		seeds, steps := size(server)
		for seed := range seeds {
			t.Log("seed", seed)
			test(t, rand.New(rand.NewPCG(seed, 2)), newTwin(t, server, seed).newPair("only"), steps)
		}
	})
}

func takeOne(p *pair, rule *engine.Rule, cost int64) *engine.Decision {
	return p.do(&engine.Take{Calls: 1, Charges: []engine.Charge{{Rule: rule, ID: engine.ID{1}, Cost: cost}}})[0].(*engine.Decision)
}

// With no margin and a small n, both stores admit just what the model allows,
// and a refusal names the very microsecond at which it would.
func TestStoresAgreeWithBruteForce(t *testing.T) {
	forSeeds(t, func(t *testing.T, r *rand.Rand, p *pair, steps int) {
		rule := &engine.Rule{Name: "rule"}
		for _, i := range r.Perm(len(kinds))[:1+r.IntN(3)] {
			limit := randomLimit(r, kinds[i], 4, 10, 40, 125)
			limit.Margin = 0
			rule.Limits = append(rule.Limits, limit)
		}
		var admitted []model.Call
		allowed := func(c model.Call) bool {
			return !slices.ContainsFunc(rule.Limits, func(l engine.Limit) bool { return !quotaOf(l)(append(admitted, c)) })
		}
		for range steps {
			call := model.Call{At: time.Now(), Cost: pick[int64](r, 1, 1, 2, 4)}
			op := takeOne(p, rule, call.Cost)
			if want := allowed(call); want != (op.Granted == 1) {
				t.Fatalf("%+v, call %d: the stores granted %d, and the model says %v", rule.Limits, len(admitted), op.Granted, want)
			}
			if op.Granted == 1 {
				admitted = append(admitted, call)
			} else if due := call.At.Add(op.Standings[0].Wait.Duration()); !allowed(model.Call{At: due, Cost: call.Cost}) ||
				allowed(model.Call{At: due.Add(-time.Microsecond), Cost: call.Cost}) {
				t.Fatalf("%+v, call %d: the model has no room first after %v", rule.Limits, len(admitted), due.Sub(call.At))
			}
			if r.IntN(4) == 0 {
				time.Sleep(randomPause(r))
			}
		}
	})
}

// Whatever n is, a provider accepts every admitted call if delays differ by no
// more than the margin. A sliding limit satisfies every kind of window.
func TestProviderAcceptsCallsDelayedWithinTheMargin(t *testing.T) {
	forSeeds(t, func(t *testing.T, r *rand.Rand, p *pair, steps int) {
		limit := randomLimit(r, pick(r, kinds...), 4, 40, 1000)
		rule := &engine.Rule{Name: "rule", Limits: []engine.Limit{limit}}
		var arrivals []model.Call
		for range steps {
			cost := 1 + r.Int64N(max(limit.N/8, 1))
			op := takeOne(p, rule, cost)
			if op.Granted == 1 {
				delay := pick(r, 0, limit.Margin, engine.Micros(r.Int64N(int64(limit.Margin)+1)))
				arrivals = append(arrivals, model.Call{At: time.Now().Add(delay.Duration()), Cost: cost})
			}
			time.Sleep(pick(r, 0, op.Standings[0].Wait.Duration(), randomPause(r)%(limit.Window.Duration()/8)))
		}
		slices.SortStableFunc(arrivals, func(a, b model.Call) int { return a.At.Compare(b.At) })
		judges := []engine.Kind{limit.Kind}
		if limit.Kind == engine.Sliding {
			judges = append(judges, engine.Fixed, engine.Calendar)
		}
		for _, kind := range judges {
			limit.Kind = kind
			for n := range arrivals {
				if !quotaOf(limit)(arrivals[:n+1]) {
					t.Fatalf("a provider of kind %c refuses call %d under %+v", limit.Kind, n, rule.Limits)
				}
			}
		}
	})
}
