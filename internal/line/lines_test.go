package line

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/flight"
	"github.com/httpquota/httpquota/internal/memstore"
	"github.com/httpquota/httpquota/internal/outage"
	"github.com/httpquota/httpquota/internal/storetest"
)

// A replica has lines for one bucket, which admits one call a minute and has just done so.
type replica struct {
	*Lines
	t        *testing.T
	conn     *storetest.Conn
	charge   engine.Charge
	arrivals uint64
}

func newReplica(t *testing.T, s *memstore.Store) *replica {
	conn, charge := storetest.Open(s), storetest.Charge(1, engine.Minute)
	charge.Patient = true
	conn.Post(&engine.Take{Charges: []engine.Charge{charge}, Calls: 1})
	guard := outage.New(conn, conn.Holds, func() outage.Policy { return outage.Deny })
	r := &replica{Lines: New(guard, flight.NewKeeper(guard, conn.Holds), func() time.Duration { return time.Second }), t: t, conn: conn, charge: charge}
	t.Cleanup(func() { r.Close()() })
	return r
}

func (r *replica) call(patience time.Duration) Call {
	r.arrivals++
	return Call{Charges: []engine.Charge{r.charge}, Terms: []Terms{{Patience: patience}}, Start: time.Now(), Weight: 1, Arrival: r.arrivals}
}

func (r *replica) join(patience time.Duration) *Waiter {
	defer synctest.Wait()
	return r.Join(r.call(patience), 0, 100)
}

func (r *replica) wantAdmitted(w *Waiter, after time.Duration) {
	r.t.Helper()
	if out := w.Wait(r.t.Context()); out.Grant.Decision == nil || time.Since(w.Start) != after {
		r.t.Errorf("got %+v after %v, want a grant after %v", out, time.Since(w.Start), after)
	}
}

func TestLinesOfTwoReplicasAlternate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := new(memstore.Store)
		a, b := newReplica(t, s), newReplica(t, s)
		a1, a2, b1, b2 := a.join(Endless), a.join(Endless), b.join(Endless), b.join(Endless)
		for i, w := range []*Waiter{a1, b1, a2, b2} {
			a.wantAdmitted(w, time.Duration(i+1)*time.Minute)
		}
		time.Sleep(2 * time.Second)
		if !a.Empty() || !b.Empty() {
			t.Error("an empty line is kept")
		}
	})
}

func TestLineIsCountedWhileItWaitsAndLeavesAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, new(memstore.Store))
		first, second := r.join(Endless), r.join(Endless)
		time.Sleep(30*time.Second + time.Millisecond)
		if asks, waiters := len(storetest.Ops[*engine.Serve](r.conn)), r.conn.Usage(r.charge).Waiters; asks != 31 || waiters != 2 {
			t.Errorf("%d questions and %d waiters, want one a second and 2", asks, waiters)
		}
		first.Leave()
		second.Leave()
		if waiters := r.conn.Usage(r.charge).Waiters; waiters != 0 {
			t.Errorf("%d waiters after all have left", waiters)
		}
	})
}

func TestRefusalAlwaysSaysWhatIsInTheWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, new(memstore.Store))
		for _, patience := range []time.Duration{1, time.Second, 59 * time.Second} {
			out := r.join(patience).Wait(t.Context())
			if b := out.Refused; b == nil || b.Cause != engine.Spent || b.Fate != RunsOutOfTime || b.Due != time.Minute {
				t.Errorf("with %v of patience: got %+v, %+v", patience, out, b)
			}
		}
	})
}

func TestOutdatedWaiterKeepsItsPlaceAndIsNotRefused(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, new(memstore.Store))
		first, second := r.join(Endless), r.join(Endless)
		for version := range uint64(2) {
			r.Outdate(version+1, func(engine.Charge) bool { return true })
			for _, w := range []*Waiter{second, first} {
				call := w.Call
				call.Version = version + 1
				if out := w.Wait(t.Context()); !out.Outdated || !w.Replace(call) {
					t.Fatalf("got %+v, want to be outdated and replaced", out)
				}
			}
		}
		first.signal() // as when an Update comes while the waiter is being replaced
		r.wantAdmitted(first, time.Minute)
		r.wantAdmitted(second, 2*time.Minute)
	})
}

func TestAdmissionThatNobodyCollectsIsGivenBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, new(memstore.Store))
		w := r.join(Endless)
		time.Sleep(61 * time.Second)
		w.Leave()
		if used := r.conn.Usage(r.charge).Limits[0].Used; used != 0 {
			t.Errorf("%d used", used)
		}
	})
}

func TestWaiterSitsThroughFiveSecondsOfAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, down := newReplica(t, new(memstore.Store)), errors.New("down")
		r.conn.Fail(down)
		w := r.join(Endless)
		if _, err := r.Ahead(new(r.call(0)), make([]engine.Obstacle, 1)); !errors.Is(err, down) {
			t.Errorf("a newcomer is told %v", err)
		}
		if out := w.Wait(t.Context()); !errors.Is(out.Err, down) || time.Since(w.Start) != outagePatience {
			t.Errorf("got %+v after %v", out, time.Since(w.Start))
		}
	})
}

func TestLineGoesOnWhenAnOutdatedWaiterLeavesItsFront(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newReplica(t, new(memstore.Store))
		first, second := r.join(Endless), r.join(Endless)
		time.Sleep(time.Minute - time.Millisecond)
		r.Outdate(1, func(engine.Charge) bool { return true })
		call := second.Call
		call.Version = 1
		second.Replace(call)
		time.Sleep(2 * time.Millisecond)
		first.Leave()
		r.wantAdmitted(second, time.Minute+time.Millisecond)
	})
}
