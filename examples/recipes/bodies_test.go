package recipes_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/httpquota/httpquota"
)

// explainPost returns what the last rule that applies makes of a POST.
func explainPost(t *testing.T, lim *httpquota.Limiter, url, authorization, body string) (last httpquota.Explanation) {
	req := httptest.NewRequest(http.MethodPost, url, strings.NewReader(body))
	req.Header.Set("Authorization", authorization)
	req.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if strings.HasPrefix(body, "{") {
		req.Header.Set("Content-Type", "application/json")
	}
	explanations, err := lim.Explain(req)
	if err != nil {
		t.Fatal(err)
	}
	for _, e := range explanations {
		if e.Applies {
			last = e
		}
	}
	return last
}

func TestSlackTellsWorkspacesAndChannelsApartWhereverTheyAre(t *testing.T) {
	lim := load(t, "slack.yaml")
	for place, parts := range map[string][3]string{ // query, header and body
		"header and JSON": {"", "Bearer TOKEN", `{"channel": "CHANNEL"}`},
		"header and form": {"", "Bearer TOKEN", "channel=CHANNEL"},
		"form":            {"", "", "token=TOKEN&channel=CHANNEL"},
		"URL":             {"?token=TOKEN&channel=CHANNEL", "", ""},
	} {
		bucket := func(method, token, channel string) string {
			fill := strings.NewReplacer("TOKEN", token, "CHANNEL", channel).Replace
			return explainPost(t, lim, "https://slack.com/api/"+method+fill(parts[0]), fill(parts[1]), fill(parts[2])).BucketID
		}
		for _, method := range []string{"auth.test", "chat.update", "chat.postMessage"} {
			if bucket(method, "a", "1") == bucket(method, "b", "1") {
				t.Errorf("%s: two workspaces share a bucket for %s", place, method)
			}
			if apart := bucket(method, "a", "1") != bucket(method, "a", "2"); apart != (method == "chat.postMessage") {
				t.Errorf("%s: two channels are apart for %s: %t", place, method, apart)
			}
		}
	}
}

func TestOpenAIChargesTheLargerOfPromptAndOutputBound(t *testing.T) {
	lim, prompt := load(t, "openai.yaml"), strings.Repeat("the ", 500)
	for bound, want := range map[string]int{
		`"max_tokens": 900`: 900, `"max_completion_tokens": 800`: 800, `"max_output_tokens": 700`: 700, `"max_tokens": 10`: 501, `"max_tokens": null`: 501,
	} {
		body := fmt.Sprintf(`{"model": "m", "input": %q, %s}`, prompt, bound)
		if got := explainPost(t, lim, "https://api.openai.com/v1/responses", "", body).Cost; got != want {
			t.Errorf("with %s: got %d, want %d", bound, got, want)
		}
	}
}

// A graphQLShop counts as Shopify does. A query needs room for what it could
// cost, and gets back what it did not.
type graphQLShop struct {
	requested, actual float64

	mu                  sync.Mutex
	points              float64
	at                  time.Time
	answered, throttled int
}

// spend takes n points, or gives them back, and reports whether there was room.
func (s *graphQLShop) spend(n float64) bool {
	const size, perSecond = 1000, 100
	s.mu.Lock()
	defer s.mu.Unlock()
	s.points, s.at = min(size, s.points+perSecond*time.Since(s.at).Seconds()), time.Now()
	if s.points < n {
		s.throttled++
		return false
	}
	if s.points -= n; n > 0 {
		s.answered++
	}
	return true
}

func (s *graphQLShop) RoundTrip(req *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	w.Header().Set("Content-Type", "application/json")
	if s.spend(s.requested) {
		time.Sleep(200 * time.Millisecond)
		s.spend(s.actual - s.requested)
		fmt.Fprintf(w, `{"data": {}, "extensions": {"cost": {"requestedQueryCost": %v, "actualQueryCost": %v}}}`, s.requested, s.actual)
	} else {
		fmt.Fprint(w, `{"errors": [{"extensions": {"code": "THROTTLED"}}], "extensions": {"cost": {"actualQueryCost": null}}}`)
	}
	return w.Result(), req.Body.Close()
}

func TestShopifyGraphQLSpendsActualCosts(t *testing.T) {
	const length = 2 * time.Minute
	for _, test := range []struct {
		requested, actual float64
		throttled         int // at most
	}{
		{50, 10, 0},
		{200, 150, 0},

		// These are so far above the guess that the first queries, which go together, do not all fit.
		{600, 300, 4},
		{900, 100, 4},
	} {
		t.Run(fmt.Sprint(test.actual, " of ", test.requested), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				shop := &graphQLShop{requested: test.requested, actual: test.actual}
				client := load(t, "shopify-graphql.yaml").Client(&http.Client{Transport: shop})
				start := time.Now()
				var wg sync.WaitGroup
				for range 8 {
					wg.Go(func() {
						for time.Since(start) < length {
							resp, err := client.Post("https://a.myshopify.com/admin/api/2026-10/graphql.json", "application/json", strings.NewReader(`{"query": "{}"}`))
							if err != nil {
								t.Error(err)
								return
							}
							_, _ = io.Copy(io.Discard, resp.Body)
							resp.Body.Close()
						}
					})
				}
				wg.Wait()
				perSecond := float64(shop.answered) * test.actual / time.Since(start).Seconds()
				if perSecond < 90 || shop.throttled > test.throttled {
					t.Errorf("spent %.0f of 100 points a second, and %d queries were throttled", perSecond, shop.throttled)
				}
			})
		})
	}
}
