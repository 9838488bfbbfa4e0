package clients

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/httpquota/httpquota"
)

const (
	key    = "test-key"
	bearer = "Bearer " + key
)

// A limiter counts the attempts that it refuses.
type limiter struct {
	*httpquota.Limiter
	refusals atomic.Int64
}

// perToken is a rule that limits every call by its Authorization header.
func perToken(name string, limits ...httpquota.Limit) httpquota.Rule {
	return httpquota.Rule{
		Name:   name,
		Match:  []string{"*"},
		Per:    []httpquota.Key{httpquota.ByHeader("Authorization")},
		Limits: limits,
	}
}

// newLimiter returns a fail-fast limiter with the rule "api" and any
// others. The last one gets the provider's answers.
func newLimiter(t *testing.T, others ...httpquota.Rule) *limiter {
	l := new(limiter)
	var err error
	l.Limiter, err = httpquota.New(httpquota.NewMemoryStore(), httpquota.Config{
		Rules: append([]httpquota.Rule{perToken("api", httpquota.SlidingWindow(100, time.Hour))}, others...),
		OnEvent: func(_ context.Context, e httpquota.Event) {
			if e.Kind == httpquota.EventRefused {
				l.refusals.Add(1)
			}
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func (l *limiter) bucket(t *testing.T, rule, value string) httpquota.BucketStatus {
	t.Helper()
	status, err := l.Status(t.Context(), rule, value)
	if err != nil {
		t.Fatal(err)
	}
	return status.Buckets[0]
}

// expectUsed checks the first limit of the bucket for a key's value.
func (l *limiter) expectUsed(t *testing.T, rule, value string, want int) {
	t.Helper()
	if got := l.bucket(t, rule, value).Limits[0].Used; got != want {
		t.Errorf("%q has used %d of %q, want %d", value, got, rule, want)
	}
}

// serve starts a server whose first answers are 500s and whose others are an empty object.
func serve(t *testing.T, failures int64) (url string) {
	var arrivals atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if arrivals.Add(1) <= failures {
			w.WriteHeader(http.StatusInternalServerError)
			_, _ = io.WriteString(w, `{"error": {"type": "api_error", "message": "try again"}}`)
			return
		}
		_, _ = io.WriteString(w, "{}")
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// expectRefusal makes call under a paused rule, in simulated time. The SDK must
// return the QuotaError after the given number of attempts.
func expectRefusal(t *testing.T, attempts int64, call func(ctx context.Context, lim *httpquota.Limiter, url string) error) {
	t.Helper()
	url := serve(t, 0)
	synctest.Test(t, func(t *testing.T) {
		lim := newLimiter(t)
		if err := lim.Pause(t.Context(), time.Hour, "api"); err != nil {
			t.Fatal(err)
		}
		start := time.Now()
		err := call(t.Context(), lim.Limiter, url)
		if _, ok := errors.AsType[*httpquota.QuotaError](err); !ok {
			t.Errorf("got %v, want a QuotaError", err)
		}
		if got := lim.refusals.Load(); got != attempts {
			t.Errorf("the SDK made %d attempts, want %d", got, attempts)
		}
		t.Logf("refused after %d attempts and %v", lim.refusals.Load(), time.Since(start))
	})
}
