package httpquota_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/httpquota/httpquota"
)

const (
	jsonType   = "application/json"
	formType   = "application/x-www-form-urlencoded"
	eventsType = "text/event-stream"

	largestBody = 64 << 20
)

// modelRule is like rule, but partitioned by the body's model and charged its max_tokens.
func modelRule(limits ...httpquota.Limit) httpquota.Rule {
	r := rule(limits...)
	r.Per, r.Estimate = []httpquota.Key{httpquota.ByBody("model")}, httpquota.JSONField("max_tokens")
	r.Costs = []httpquota.Cost{{Match: "api.test", N: 7}}
	return r
}

func newPost(ctx context.Context, url, contentType string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, body)
	if err != nil {
		panic(err)
	}
	req.Header.Set("Content-Type", contentType)
	return req
}

func (r replica) post(ctx context.Context, contentType string, body io.Reader) error {
	resp, err := r.client.Do(newPost(ctx, api, contentType, body))
	if err == nil {
		resp.Body.Close()
	}
	return err
}

func (r replica) postJSON(ctx context.Context, body string) error {
	return r.post(ctx, jsonType, strings.NewReader(body))
}

// spent returns what a bucket has used of its rule's first limit.
func (r replica) spent(t *testing.T, rule string, values ...string) int {
	t.Helper()
	status, err := r.Status(t.Context(), rule, values...)
	must(t, err)
	return status.Buckets[0].Limits[0].Used
}

// A oneShot is a body that cannot be read twice, and counts what is done to it.
type oneShot struct {
	io.Reader
	read, closes atomic.Int64
}

func (b *oneShot) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	b.read.Add(int64(n))
	return n, err
}

func (b *oneShot) Close() error {
	b.closes.Add(1)
	return nil
}

// A sink is a provider that keeps the last body that it was sent.
type sink struct{ got []byte }

func (s *sink) RoundTrip(req *http.Request) (resp *http.Response, err error) {
	defer req.Body.Close()
	if s.got, err = io.ReadAll(req.Body); err != nil {
		return nil, err
	}
	return response(http.StatusOK), nil
}

func TestByBodyPartitionsByJSONAndFormFields(t *testing.T) {
	inMemory(t, func(t *testing.T, store backend) {
		r := rule(httpquota.FixedWindow(100, time.Hour))
		r.Per = []httpquota.Key{httpquota.ByBody("metadata.user")}
		a := newReplica(t, store(), failFast(r), new(sink))
		for body, contentType := range map[string]string{
			`{"metadata": {"user": "ann"}}`:      jsonType,
			`{"metadata": {"user": "\u0061nn"}}`: jsonType + "; charset=utf-8",
			"metadata[user]=ann":                 formType,
			`{"metadata": {"user": 42}}`:         jsonType,
			`{"user": "ann"}`:                    jsonType,
			`{"metadata": {"user": "ann"} }`:     "text/plain",
		} {
			must(t, a.post(t.Context(), contentType, strings.NewReader(body)))
		}
		for user, want := range map[string]int{"ann": 3, "42": 1, "": 2} {
			equal(t, "calls of "+user, a.spent(t, "api", user), want)
		}
	})
}

func TestEstimate(t *testing.T) {
	field, text := httpquota.JSONField, httpquota.TextTokens()
	giving := func(n int, ok bool) httpquota.Measure {
		return httpquota.MeasureFunc("fixed", func([]byte) (int, bool) { return n, ok })
	}
	const body = `{"a": 30, "b": 200, "huge": 1e40, "negative": -5, "zero": 0, "prompt": "twelve chars"}`
	for _, test := range []struct {
		measure httpquota.Measure
		want    int
	}{
		{field("a"), 30},
		{field("zero"), 0},
		{text, 3},
		{httpquota.SumOf(field("a"), field("absent"), text), 33},
		{httpquota.MaxOf(httpquota.SumOf(field("a"), text), field("absent"), field("b")), 200},
		{httpquota.MeasureFunc("size", func(b []byte) (int, bool) { return len(b), true }), len(body)},

		// These find nothing, so Costs applies.
		{field("absent"), 7},
		{field("negative"), 7},
		{field("prompt"), 7},
		{httpquota.SumOf(field("absent"), httpquota.MaxOf(field("absent"))), 7},
		{giving(50, false), 7},
		{giving(-1, true), 7},

		// These are cut to what the smallest limit holds.
		{giving(501, true), 500},
		{httpquota.SumOf(field("huge"), field("huge")), 500},
	} {
		t.Run(test.measure.String(), func(t *testing.T) {
			inMemory(t, func(t *testing.T, store backend) {
				r := modelRule(httpquota.FixedWindow(1000, time.Hour), httpquota.TokenBucket(10, time.Second, 500), httpquota.Concurrency(2))
				r.Per, r.Estimate = nil, test.measure
				a := newReplica(t, store(), failFast(r), new(sink))
				must(t, a.postJSON(t.Context(), body))
				equal(t, "cost", a.spent(t, "api"), test.want)
			})
		})
	}
}

func TestWithCostBeatsTheEstimateAndIsNotCut(t *testing.T) {
	inMemory(t, func(t *testing.T, store backend) {
		a := newReplica(t, store(), failFast(modelRule(httpquota.FixedWindow(1000, time.Hour))), new(sink))
		const body = `{"model": "m", "max_tokens": 300}`
		must(t, a.postJSON(httpquota.WithCost(t.Context(), "api", 20), body))
		equal(t, "cost", a.spent(t, "api", "m"), 20)
		wantErr(t, a.postJSON(httpquota.WithCost(t.Context(), "api", 1001), body), httpquota.ErrCostTooHigh)
	})
}

func TestBodyIsReadOnlyForARuleThatNeedsIt(t *testing.T) {
	limit := httpquota.FixedWindow(100, time.Hour)
	elsewhere, estimating := modelRule(limit), modelRule(limit)
	elsewhere.Name, elsewhere.Match, estimating.Per = "elsewhere", []string{"other.test"}, nil
	for name, test := range map[string]struct {
		ctx         context.Context
		contentType string
		rules       []httpquota.Rule
	}{
		"no such rule matches": {t.Context(), jsonType, []httpquota.Rule{rule(limit), elsewhere}},
		"the cost is given":    {httpquota.WithCost(t.Context(), "api", 1), jsonType, []httpquota.Rule{estimating}},
		"bypass":               {httpquota.WithBypass(t.Context()), jsonType, []httpquota.Rule{modelRule(limit)}},
		"upload":               {t.Context(), "multipart/form-data; boundary=x", []httpquota.Rule{modelRule(limit)}},
	} {
		body := &oneShot{Reader: strings.NewReader(`{"model": "m"}`)}
		a := newReplica(t, httpquota.NewMemoryStore(), failFast(test.rules...), roundTripper(func(req *http.Request) (*http.Response, error) {
			equal(t, name+": the provider got the caller's own body", req.Body == io.ReadCloser(body), true)
			return response(http.StatusOK), nil
		}))
		must(t, a.post(test.ctx, test.contentType, body))
		equal(t, name+": bytes read", body.read.Load(), 0)
	}
}

func TestBodyIsReadOnceSentWholeAndClosedOnce(t *testing.T) {
	inMemory(t, func(t *testing.T, store backend) {
		const text = `{ "model":"m",  "max_tokens": 60 }` + "\n"
		first, second, p := modelRule(httpquota.FixedWindow(100, time.Hour)), modelRule(httpquota.FixedWindow(500, time.Hour)), new(sink)
		second.Name = "second"
		a := newReplica(t, store(), failFast(first, second), p)
		for _, want := range []error{nil, httpquota.ErrQuotaExceeded} {
			body := &oneShot{Reader: strings.NewReader(text)}
			req := newPost(t.Context(), api, jsonType, body)
			resp, err := a.client.Transport.RoundTrip(req)
			wantErr(t, err, want)
			if err == nil {
				resp.Body.Close()
			}
			equal(t, "the request is unchanged", req.Body == io.ReadCloser(body) && req.GetBody == nil && req.ContentLength == 0, true)
			equal(t, "bytes read", body.read.Load(), int64(len(text)))
			equal(t, "closes", body.closes.Load(), 1)
		}
		equal(t, "sent", string(p.got), text)
		equal(t, "the second rule's cost", a.spent(t, "second", "m"), 60)
	})
}

func TestRefusedRequestCanBeSentLater(t *testing.T) {
	inMemory(t, func(t *testing.T, store backend) {
		const text = `{"model": "m", "max_tokens": 60}`
		p := new(sink)
		a := newReplica(t, store(), failFast(modelRule(httpquota.FixedWindow(100, time.Minute))), p)
		must(t, a.postJSON(t.Context(), text+" "))
		req := newPost(t.Context(), api, jsonType, strings.NewReader(text))
		_, err := a.client.Do(req)
		time.Sleep(refusal(t, err).RetryAfter)
		resp, err := a.client.Do(req)
		must(t, err)
		resp.Body.Close()
		equal(t, "sent", string(p.got), text)
	})
}

func TestRedirectCarriesTheBodyAndIsCharged(t *testing.T) {
	const text = `{"model": "m", "max_tokens": 10}`
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		got, _ := io.ReadAll(r.Body)
		equal(t, "the body at "+r.URL.Path, string(got), text)
		equal(t, "its length", r.ContentLength, int64(len(text)))
		if r.URL.Path == "/old" {
			http.Redirect(w, r, "/new", http.StatusTemporaryRedirect)
		}
	}))
	defer server.Close()
	r := modelRule(httpquota.FixedWindow(100, time.Hour))
	r.Match = []string{server.URL}
	a := newReplica(t, httpquota.NewMemoryStore(), failFast(r), server.Client().Transport)

	// Some clients' GetBody rewinds the one reader that they have.
	reader := strings.NewReader(text)
	rewound := newPost(t.Context(), server.URL+"/old", jsonType, &oneShot{Reader: reader})
	rewound.ContentLength, rewound.GetBody = int64(len(text)), func() (io.ReadCloser, error) {
		reader.Reset(text)
		return &oneShot{Reader: reader}, nil
	}
	for i, req := range []*http.Request{newPost(t.Context(), server.URL+"/old", jsonType, strings.NewReader(text)), rewound} {
		resp, err := a.client.Do(req)
		must(t, err)
		resp.Body.Close()
		equal(t, "path", resp.Request.URL.Path, "/new")
		equal(t, "spent", a.spent(t, "api", "m"), 20*(i+1))
	}
}

func TestUnreadableBodyTakesTheSharedBucketAndIsLoggedOnce(t *testing.T) {
	const start = `{"model": "secret", "max_tokens": 50`
	panicking := httpquota.MeasureFunc("broken", func([]byte) (int, bool) { panic("oops") })
	for name, test := range map[string]struct {
		body, model, log string
		estimate         httpquota.Measure
	}{
		"malformed": {start, "", "Content-Type", httpquota.JSONField("max_tokens")},
		"too large": {start + strings.Repeat(" ", largestBody) + "}", "", "64 MiB", httpquota.JSONField("max_tokens")},
		"panic":     {start + "}", "secret", "oops", panicking},
	} {
		t.Run(name, func(t *testing.T) {
			r, j, p := modelRule(httpquota.FixedWindow(100, time.Hour)), new(journal), new(sink)
			r.Estimate = test.estimate
			a := newReplica(t, httpquota.NewMemoryStore(), j.attach(failFast(r)), p)
			for _, body := range []io.Reader{strings.NewReader(test.body), &oneShot{Reader: strings.NewReader(test.body)}} {
				must(t, a.post(t.Context(), jsonType, body))
				equal(t, "sent whole", string(p.got) == test.body, true)
			}
			equal(t, "spent", a.spent(t, "api", test.model), 14)
			equal(t, "log lines", j.logged("level="), 1)
			equal(t, "the reason is logged", j.logged(test.log), 1)
			equal(t, "the body is logged", j.logged("secret"), 0)
		})
	}
}

func TestBlockedBodyEndsWithTheContextAndCostsNothing(t *testing.T) {
	inMemory(t, func(t *testing.T, store backend) {
		p := new(provider)
		a := newReplica(t, store(), failFast(modelRule(httpquota.FixedWindow(100, time.Hour))), p)
		silent, w := io.Pipe()
		defer w.Close()
		body := &oneShot{Reader: silent}
		equal(t, "took", took(func() { wantErr(t, a.post(lasting(t, time.Second), jsonType, body), context.Canceled) }), time.Second)
		equal(t, "closes", body.closes.Load(), 1)
		equal(t, "sent", p.count(), 0)
		equal(t, "spent", a.spent(t, "api", ""), 0)
	})
}

func TestOverlongFieldFailsOnlyARuleThatIsEnforced(t *testing.T) {
	body := fmt.Sprintf(`{"model": %q}`, strings.Repeat("m", 64<<10+1))
	r := modelRule(httpquota.FixedWindow(100, time.Hour))
	wantText(t, newReplica(t, httpquota.NewMemoryStore(), failFast(r), new(sink)).postJSON(t.Context(), body), "body:model", "65537 bytes")
	r.Shadow = true
	must(t, newReplica(t, httpquota.NewMemoryStore(), failFast(r), new(sink)).postJSON(t.Context(), body))
}

func TestExplainReadsTheBodyAndLeavesItToBeSent(t *testing.T) {
	const text = `{"model": "m", "max_tokens": 60}`
	p := new(sink)
	a := newReplica(t, httpquota.NewMemoryStore(), failFast(modelRule(httpquota.FixedWindow(1000, time.Hour))), p)
	for _, body := range []io.Reader{bytes.NewBufferString(text), &oneShot{Reader: strings.NewReader(text)}} {
		req := newPost(t.Context(), api, jsonType, body)
		explained, err := a.Explain(req)
		must(t, err)
		equal(t, "cost", explained[0].Cost, 60)
		equal(t, "missing keys", len(explained[0].MissingKeys), 0)
		resp, err := a.client.Do(req)
		must(t, err)
		resp.Body.Close()
		equal(t, "sent", string(p.got), text)
	}
}
