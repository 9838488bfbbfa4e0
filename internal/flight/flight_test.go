package flight

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/memstore"
	"github.com/httpquota/httpquota/internal/outage"
	"github.com/httpquota/httpquota/internal/storetest"
)

// A trial is a call of cost 10 that has just been admitted, on 100 in any second and 2 slots.
type trial struct {
	*Flight
	t      *testing.T
	conn   *storetest.Conn
	charge engine.Charge
}

func withFlight(t *testing.T, test func(trial)) {
	synctest.Test(t, func(t *testing.T) {
		conn, charge := storetest.Open(new(memstore.Store)), storetest.Charge(100, engine.Second)
		charge.Cost, charge.Rule.Slots = 10, 2
		guard := outage.New(conn, conn.Holds, func() outage.Policy { return outage.Deny })
		keeper := NewKeeper(guard, conn.Holds)
		defer keeper.Close()
		grant, err := guard.Take(t.Context(), &engine.Take{Charges: []engine.Charge{charge}, Calls: 1})
		if err != nil {
			t.Fatal(err)
		}
		f := new(Flight)
		f.Start(keeper, grant)
		test(trial{f, t, conn, charge})
	})
}

func (f trial) want(when string, used, inFlight int64) {
	f.t.Helper()
	synctest.Wait()
	if u := f.conn.Usage(f.charge); u.Limits[0].Used != used || u.InFlight != inFlight {
		f.t.Errorf("%s: %d used and %d in flight, want %d and %d", when, u.Limits[0].Used, u.InFlight, used, inFlight)
	}
}

func TestSlotIsKeptUntilItIsReleasedOnce(t *testing.T) {
	withFlight(t, func(f trial) {
		time.Sleep(time.Minute)
		f.want("long after the first lease", 0, 1)
		f.keeper.Announce(f.Release()...)
		f.want("after the release", 0, 0)
		if freed := f.Release(); freed != nil {
			f.t.Errorf("a second release freed %v", freed)
		}
	})
}

func TestGivingBackLeavesNothing(t *testing.T) {
	withFlight(t, func(f trial) {
		f.keeper.GiveBack(f.Grant().Decision, 0, 1)
		f.want("afterwards", 0, 0)
	})
}

func TestRefundComesOutOfWhatWasChargedLast(t *testing.T) {
	withFlight(t, func(f trial) {
		time.Sleep(500 * time.Millisecond)
		f.PostSettlement(0, 50)
		f.want("settled up", 50, 1)
		if changed, err := f.Settle(0, 15); !changed || err != nil {
			f.t.Fatal(changed, err)
		}
		f.want("settled down", 15, 1)
		time.Sleep(500 * time.Millisecond)
		f.want("when the estimate has expired", 5, 1)
		if f.PostSettlement(0, 15) {
			f.t.Error("the same cost again was sent to the store")
		}
	})
}

func TestChargeIsKeptFreshUntilTheCallLeaves(t *testing.T) {
	withFlight(t, func(f trial) {
		f.Depart()
		f.Waiting()
		time.Sleep(3200 * time.Millisecond)
		f.want("while it waits", 10, 1)
		f.Left()
		time.Sleep(999 * time.Millisecond)
		f.want("just under a window after it left", 10, 1)
		time.Sleep(time.Millisecond)
		f.want("a window after it left", 0, 1)
	})
}

func TestOnlyALateResendIsAdmittedAgain(t *testing.T) {
	withFlight(t, func(f trial) {
		readmitted := 0
		f.Depart()
		for _, tt := range []struct {
			after time.Duration
			want  int
		}{{0, 0}, {100 * time.Millisecond, 0}, {time.Second, 1}} {
			time.Sleep(tt.after)
			f.Connected(func() bool { readmitted++; return true })
			if f.Left(); readmitted != tt.want {
				f.t.Errorf("sent after %v: admitted again %d times, want %d", tt.after, readmitted, tt.want)
			}
		}
		if restamps := storetest.Ops[*engine.Restamp](f.conn); len(restamps) != 1 {
			f.t.Errorf("%d restamps, want one for the early resend", len(restamps))
		}
	})
}
