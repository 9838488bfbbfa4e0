package integration

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/internal/redistest"
)

// newSections returns the sections of a stored bucket that the first release does not know.
func newSections(bucket string) []string {
	return slices.DeleteFunc(strings.Split(bucket, ";")[1:], func(section string) bool { return strings.ContainsAny(section[:1], "cfhipqst") })
}

func TestReleasedScriptKeepsNewSections(t *testing.T) {
	t.Parallel()
	redistest.SimulateReal(t, func(t *testing.T, server *redistest.Redis) {
		const tenant = "a;b c\n%d é" // stored, since the key is visible
		rule := rollOutRule(httpquota.SlidingWindow(1, time.Hour))
		rule.Per = []httpquota.Key{httpquota.ByLabel("tenant").Visible()}
		upgraded := newUpgraded(t, server, rule, func(*http.Request) *http.Response {
			return answer(http.StatusOK, "X-RateLimit-Limit", "10", "X-RateLimit-Remaining", "7", "X-RateLimit-Reset", "600")
		})
		ctx, leave := context.WithCancel(httpquota.WithLabel(t.Context(), "tenant", tenant))
		ctx = httpquota.WithLimits(httpquota.WithMode(ctx, httpquota.Wait), "api", httpquota.Paced(10, time.Hour))
		must(t, upgraded.get(ctx, anyURL))

		var waiters sync.WaitGroup
		defer waiters.Wait()
		defer leave()
		for _, priority := range []int{-1, 1} {
			other := newUpgraded(t, server, rule, agreeable)
			waiters.Go(func() { _ = other.get(httpquota.WithPriority(ctx, priority), anyURL) }) // ends with ctx
			synctest.Wait()
		}

		client := server.Client()
		old := newOldReplica(t, client, oldRule{limits: []oldLimit{{'s', 10, 0, time.Hour}}, tenant: tenant})
		key, _ := old.keys()
		want := newSections(client.Get(t.Context(), key).Val())
		// The bucket's description, spacing, lesson and tally, and its lines at a negative and a positive priority.
		for _, id := range []string{"a ", "e3600000000 ", "l ", "n ", "wm1 ", "w1 "} {
			if !slices.ContainsFunc(want, func(section string) bool { return strings.HasPrefix(section, id) }) {
				t.Errorf("the bucket has no section %q to test, only %q", id, want)
			}
		}

		minute := time.Minute.Microseconds()
		for _, op := range []oldOp{
			takeOp(1, 0), amendOp(oldQueue, 0, 1, 1), takeOp(1, 1), amendOp(oldTouch), amendOp(oldRestamp), amendOp(oldSettle),
			amendOp(oldCancel), amendOp(oldReport, oldFine, 0, 3, minute), amendOp(oldReport, oldStop, minute, 0, 0),
			amendOp(oldInspect), amendOp(oldPause, minute), amendOp(oldResume), amendOp(oldReset),
		} {
			old.send(op)
			if got := newSections(client.Get(t.Context(), key).Val()); !slices.Equal(got, want) {
				t.Fatalf("after the released script's op %v, the new sections are\n%q, want\n%q", op, got, want)
			}
		}
		status, err := upgraded.Status(t.Context(), "api")
		must(t, err)
		if len(status.Buckets) != 1 || status.Buckets[0].Values["label:tenant"] != tenant {
			t.Errorf("after the released script, the status is %+v", status)
		}
	})
}
