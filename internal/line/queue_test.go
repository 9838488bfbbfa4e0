package line

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/httpquota/httpquota/internal/engine"
)

func queued(group string, priority int32, cost, weight int64, arrival uint64) *Waiter {
	return &Waiter{Call: Call{
		Charges: []engine.Charge{{Cost: cost}}, Terms: []Terms{{Group: group}}, Priority: priority, Weight: weight, Arrival: arrival,
	}}
}

func drained(q *queue) (order []*Waiter) {
	for w := q.first(); w != nil; w = q.first() {
		order = append(order, w)
		q.remove(w, true)
	}
	return order
}

func TestGroupsTakeTurnsByWeightAndCost(t *testing.T) {
	var q queue
	for i := range uint64(4) {
		q.add(queued("a", 0, 1, 1, i))
		q.add(queued("b", 0, 1, 2, 10+i))
		q.add(queued("c", 0, 2, 1, 20+i))
	}
	q.add(queued("!", 1, 9, 1, 99))
	var order strings.Builder
	for _, w := range drained(&q) {
		order.WriteString(w.Terms[0].Group)
	}
	if want := "!babbabcaaccc"; order.String() != want {
		t.Errorf("got %s, want %s", &order, want)
	}
}

func TestWaitersWhoGiveUpUseNoTurns(t *testing.T) {
	var q queue
	q.add(queued("a", 0, 1, 1, 200))
	q.add(queued("b", 0, 1, 1, 201))
	for i := range uint64(100) {
		w := queued("a", 0, 1, 1, i)
		q.add(w)
		q.remove(w, false)
	}
	if group := q.first().Terms[0].Group; group != "a" {
		t.Errorf("%s goes first, want a", group)
	}
}

func TestFrontForetellsTheOrderAndNothingIsLeftBehind(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 1))
		var q queue
		for _, arrival := range r.Perm(60) {
			group := r.IntN(5)
			q.add(queued(string(rune('a'+group)), r.Int32N(2), r.Int64N(4), int64(1+group), uint64(arrival)))
			if r.IntN(4) == 0 {
				q.remove(q.first(), r.IntN(2) == 0)
			}
		}
		front := q.front(1 + r.IntN(70))
		order := drained(&q)
		if !slices.Equal(front, order[:len(front)]) {
			t.Fatalf("seed %d: the front is not the order of admission", seed)
		}
		last := make(map[groupName]uint64)
		for _, w := range order {
			name := groupName{w.Priority, w.Terms[0].Group}
			if w.Arrival < last[name] {
				t.Fatalf("seed %d: group %v is not in order of arrival", seed, name)
			}
			last[name] = w.Arrival
		}
		if left := len(q.groups) + len(q.byName) + len(q.classes); left > 0 {
			t.Fatalf("seed %d: an empty queue keeps %d things", seed, left)
		}
	}
}

func TestAheadCountsOnlyThoseWhoGoFirst(t *testing.T) {
	var q queue
	for i := range uint64(100) {
		q.add(queued("batch", 0, 1, 1, i))
		q.add(queued("low", -1, 1, 1, i))
	}
	for i := range uint64(3) {
		q.add(queued("small", 0, 1, 1, i))
		q.add(queued("high", 1, 1, 1, i))
	}
	for group, want := range map[string]int64{"batch": 3 + 100 + 3, "small": 3 + 3 + 4, "new": 3 + 1 + 1} {
		if calls, _ := q.ahead(&queued(group, 0, 1, 1, 200).Call, 0); calls != want {
			t.Errorf("ahead of %s: got %d, want %d", group, calls, want)
		}
	}
}
