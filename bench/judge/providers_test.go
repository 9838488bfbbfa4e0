package judge

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"github.com/go-chi/httprate"
	"github.com/throttled/throttled/v2"
	"github.com/throttled/throttled/v2/store/memstore"
	"github.com/ulule/limiter/v3"
	"github.com/ulule/limiter/v3/drivers/middleware/stdlib"
	"github.com/ulule/limiter/v3/drivers/store/memory"
	"golang.org/x/time/rate"

	"github.com/httpquota/httpquota"
)

// A quota is n calls in each window.
type quota struct {
	n      int
	window time.Duration
}

func (q quota) String() string { return fmt.Sprintf("%d/%v", q.n, q.window) }
func (q quota) burst() int     { return max(q.n/5, 1) }

// length is how long a run lasts: 30 windows, or five minutes if that is more.
func (q quota) length() time.Duration { return max(30*q.window, 5*time.Minute) }

// A provider is somebody else's limiter in front of a handler.
type provider struct {
	name  string
	guard func(quota, http.Handler) (http.Handler, error)
	own   func(quota) []httpquota.Limit // each of the limits that state its quota exactly
}

func tokenBucket(q quota) []httpquota.Limit {
	return []httpquota.Limit{httpquota.TokenBucket(q.n, q.window, q.burst())}
}

var (
	chiHTTPRate = provider{
		name: "httprate",
		guard: func(q quota, next http.Handler) (http.Handler, error) {
			return httprate.NewRateLimiter(q.n, q.window).Handler(next), nil
		},
		own: func(quota) []httpquota.Limit { return nil }, // no limit is a weighted counter
	}
	ululeLimiter = provider{
		name: "ulule",
		guard: func(q quota, next http.Handler) (http.Handler, error) {
			store := memory.NewStoreWithOptions(limiter.StoreOptions{}) // with no goroutine to clean it
			return stdlib.NewMiddleware(limiter.New(store, limiter.Rate{Limit: int64(q.n), Period: q.window})).Handler(next), nil
		},
		own: func(q quota) []httpquota.Limit {
			return []httpquota.Limit{httpquota.FixedWindow(q.n, q.window), httpquota.SlidingWindow(q.n, q.window)}
		},
	}
	throttledGCRA = provider{
		name: "throttled",
		guard: func(q quota, next http.Handler) (http.Handler, error) {
			store, err := memstore.NewCtx(0)
			if err != nil {
				return nil, err
			}
			gcra, err := throttled.NewGCRARateLimiterCtx(store, throttled.RateQuota{MaxRate: throttled.PerDuration(q.n, q.window), MaxBurst: q.burst()})
			return (&throttled.HTTPRateLimiterCtx{RateLimiter: gcra}).RateLimit(next), err
		},
		own: tokenBucket,
	}
	timeRate = provider{
		name: "x/time/rate",
		guard: func(q quota, next http.Handler) (http.Handler, error) {
			bucket := rate.NewLimiter(rate.Every(q.window/time.Duration(q.n)), q.burst())
			return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				if !bucket.Allow() {
					w.WriteHeader(http.StatusTooManyRequests)
					return
				}
				next.ServeHTTP(w, req)
			}), nil
		},
		own: tokenBucket,
	}

	providers = []provider{chiHTTPRate, ululeLimiter, throttledGCRA, timeRate}
)

// A network says how long replies take, in milliseconds. Calls take 5 to 35 to arrive.
type network struct {
	name           string
	least, most    int
	someArriveLate bool // one in 50, by 100 to 400
}

var (
	quick  = network{"quick replies", 10, 20, false}
	slow   = network{"slow replies", 200, 800, false}
	uneven = network{"late calls", 10, 20, true}

	networks = []network{quick, slow, uneven}
)

// An arrival is a call as the provider saw it.
type arrival struct {
	at      time.Duration // from the start of the run
	refused bool
}

// A wire carries calls to a handler over a network, and logs their arrivals.
type wire struct {
	handler http.Handler
	network network
	start   time.Time

	mu     sync.Mutex
	random *rand.Rand
	log    []arrival
}

func (w *wire) delays() (there, back time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	between := func(least, most int) time.Duration {
		return time.Duration(1000*least+w.random.IntN(1000*(most-least))) * time.Microsecond
	}
	there = between(5, 35)
	if w.network.someArriveLate && w.random.IntN(50) == 0 {
		there += between(100, 400)
	}
	return there, between(w.network.least, w.network.most)
}

func (w *wire) RoundTrip(req *http.Request) (*http.Response, error) {
	there, back := w.delays()
	time.Sleep(there)

	arrived, recorder := *req, httptest.NewRecorder()
	arrived.RemoteAddr = "192.0.2.1:1024"
	w.mu.Lock()
	w.handler.ServeHTTP(recorder, &arrived)
	w.log = append(w.log, arrival{time.Since(w.start), recorder.Code == http.StatusTooManyRequests})
	w.mu.Unlock()

	time.Sleep(back)
	resp := recorder.Result()
	resp.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat)) // as a server does when it writes
	return resp, nil
}
