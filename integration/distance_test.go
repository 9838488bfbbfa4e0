package integration

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/internal/redistest"
)

// Each round trip fits in the default StoreTimeout of 500 ms. But connecting,
// loading the script and deciding take several, and none of that is an outage.
//
// The test is not parallel, since a stall of 200 ms would make a real one.
func TestDistantRedisIsNoOutage(t *testing.T) {
	const limit, calls, oneWay = 20, 200, 150 * time.Millisecond
	link, p := newRelay(t, redistest.Start(t).Addr), newProvider(t)
	link.set(fault{requestDelay: oneWay, replyDelay: oneWay})
	cfg := oneRule(budget(limit))
	cfg.OnStoreError = httpquota.Allow
	r := newReplica(t, connect(link.addr), cfg)

	// The calls are spread over 6 s, so that they meet every step of the cold start, and batches in flight.
	errs := make([]error, calls)
	var callers sync.WaitGroup
	for i := range errs {
		callers.Go(func() { errs[i] = r.get(t.Context(), p.URL) })
		time.Sleep(30 * time.Millisecond)
	}
	callers.Wait()

	var refused, undecided int
	for _, err := range errs {
		switch {
		case errors.Is(err, httpquota.ErrQuotaExceeded):
			refused++
		case errors.Is(err, httpquota.ErrStoreUnavailable): // it ran out of time behind other work
			undecided++
		default:
			must(t, err)
		}
	}
	t.Logf("%d calls arrived, %d were refused and %d were not decided in time", p.arrived(), refused, undecided)
	if p.arrived() != limit || r.downs.Load() != 0 {
		t.Errorf("%d calls arrived, with %d outages; want %d, and none", p.arrived(), r.downs.Load(), limit)
	}
}
