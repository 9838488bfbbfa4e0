package judge

import (
	"context"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/retry"

	"github.com/httpquota/httpquota"
)

const replicas, callers = 4, 32

// A client is one replica's way to make a call, however long that has to wait.
type client func(context.Context)

// A contender makes the clients of one fleet.
type contender struct {
	name  string
	fleet func(*testing.T, http.RoundTripper) []client
}

// declaring is httpquota with default settings, and a rule with these limits.
func declaring(limits ...httpquota.Limit) contender {
	name := "no limits"
	if len(limits) > 0 {
		name = limits[0].String()
	}
	return contender{name, func(t *testing.T, base http.RoundTripper) (fleet []client) {
		store := httpquota.NewMemoryStore()
		for range replicas {
			lim, err := httpquota.New(store, httpquota.Config{
				Mode:  httpquota.Wait,
				Rules: []httpquota.Rule{{Name: "api", Match: []string{"api.test"}, Limits: limits}},
			})
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { lim.Close() })
			transport := lim.Client(&http.Client{Transport: base}).Transport
			fleet = append(fleet, func(ctx context.Context) {
				if _, err := get(ctx, transport); err != nil {
					pause(ctx, 10*time.Millisecond) // the wait was too long, or the run is over
				}
			})
		}
		return fleet
	}}
}

// awsAdaptive is the AWS SDK's adaptive retry mode, driven as the SDK's own
// middleware drives it. Its replicas share nothing.
var awsAdaptive = contender{"AWS adaptive", func(_ *testing.T, base http.RoundTripper) (fleet []client) {
	for range replicas {
		// Left to wait by itself, it can sleep for no time at all, over and over,
		// which stops a simulated clock. So one caller at a time asks until it may go.
		mode := retry.NewAdaptiveMode(func(o *retry.AdaptiveModeOptions) { o.FailOnNoAttemptTokens = true })
		turn := make(chan struct{}, 1)
		await := func(ctx context.Context) (release func(error) error, err error) {
			turn <- struct{}{}
			defer func() { <-turn }()
			for ctx.Err() == nil {
				if release, err := mode.GetAttemptToken(ctx); err == nil {
					return release, nil
				}
				time.Sleep(10 * time.Millisecond)
			}
			return nil, ctx.Err()
		}
		fleet = append(fleet, func(ctx context.Context) {
			for attempt := 1; attempt <= mode.MaxAttempts(); attempt++ {
				release, err := await(ctx)
				if err != nil {
					return
				}
				if status, _ := get(ctx, base); status != http.StatusTooManyRequests {
					_ = release(nil)
					return
				}
				_ = release(throttledError{})
				if delay, err := mode.RetryDelay(attempt, throttledError{}); err == nil && attempt < mode.MaxAttempts() {
					pause(ctx, delay)
				}
			}
		})
	}
	return fleet
}}

// throttledError is a 429 as the AWS SDK knows one.
type throttledError struct{}

func (throttledError) Error() string     { return "429" }
func (throttledError) ErrorCode() string { return "TooManyRequestsException" }

func get(ctx context.Context, transport http.RoundTripper) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://api.test/", nil)
	if err != nil {
		return 0, err
	}
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// A trial is one fleet saturating one provider.
type trial struct {
	contender contender
	provider  provider
	quota     quota
	network   network
}

func (c trial) String() string {
	return fmt.Sprintf("%s against %s at %v, %s", c.contender.name, c.provider.name, c.quota, c.network.name)
}

// run returns the calls that arrived in the length of a run, learning included.
func (c trial) run(t *testing.T) (log []arrival) {
	seed := fnv.New64()
	fmt.Fprint(seed, c, *seedFlag)
	random := rand.New(rand.NewPCG(seed.Sum64(), 0))

	synctest.Test(t, func(t *testing.T) {
		// Neither the provider nor the fleet starts on the edge of a second or a window.
		offEdge := func() { time.Sleep(time.Duration(1+random.Int64N(c.quota.window.Milliseconds()-1)) * time.Millisecond) }
		offEdge()
		handler, err := c.provider.guard(c.quota, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
		if err != nil {
			t.Fatal(err)
		}
		offEdge()

		w := &wire{handler: handler, network: c.network, start: time.Now(), random: random}
		ctx, cancel := context.WithCancel(t.Context())
		var all sync.WaitGroup
		for _, call := range c.contender.fleet(t, w) {
			for range callers {
				all.Go(func() {
					for ctx.Err() == nil {
						call(ctx)
					}
				})
			}
		}
		time.Sleep(c.quota.length())
		cancel()
		all.Wait()
		for _, a := range w.log {
			if a.at < c.quota.length() {
				log = append(log, a)
			}
		}
	})
	return log
}

// A score is the percentage of the quota that was used, and the 429s in each 100 calls.
type score struct{ share, refused float64 }

func (s score) String() string {
	return fmt.Sprintf("%.1f%% with %.2f 429s per 100", s.share, s.refused)
}

func (s score) reaches(bar score) bool { return s.share >= bar.share && s.refused <= bar.refused }

func (c trial) score(t *testing.T) score {
	log, refused := c.run(t), 0.0
	for _, a := range log {
		if a.refused {
			refused++
		}
	}
	sent, offered := float64(len(log)), float64(c.quota.n)*float64(c.quota.length())/float64(c.quota.window)
	return score{100 * (sent - refused) / offered, 100 * refused / max(sent, 1)}
}
