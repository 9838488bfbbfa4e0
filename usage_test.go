package httpquota_test

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/internal/redistest"
)

// usageRule admits a call at 100 of an hour's 1,000, and settles it at the response's usage.
func usageRule() httpquota.Rule {
	r := rule(httpquota.FixedWindow(1000, time.Hour))
	r.Costs, r.Usage = []httpquota.Cost{{Match: "*", N: 100}}, httpquota.JSONField("usage")
	return r
}

// giving returns a provider that answers one call with that body.
func giving(contentType string, body io.Reader) *provider {
	resp := response(http.StatusOK, "Content-Type", contentType)
	resp.Body = io.NopCloser(body)
	return answering(resp)
}

func event(usage int) string { return fmt.Sprintf("data: {\"usage\": %d}\n\n", usage) }

// readAll makes a call, and returns as much of its body as could be read.
func (r replica) readAll(t *testing.T, ctx context.Context) string {
	t.Helper()
	resp, err := r.open(ctx, api)
	must(t, err)
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return string(text)
}

func TestUsageSettlesTheCost(t *testing.T) {
	for name, test := range map[string]struct {
		contentType, body string
		breaks            bool
		want              int
	}{
		"less":                 {jsonType, `{"usage": 30}`, false, 30},
		"nothing":              {jsonType, `{"usage": 0}`, false, 0},
		"more":                 {jsonType, `{"usage": 400}`, false, 400},
		"absent":               {jsonType, `{"error": "overloaded"}`, false, 100},
		"malformed":            {jsonType, `{"usage": 30`, false, 100},
		"another type":         {"text/plain", `{"usage": 30}`, false, 100},
		"the last event":       {eventsType, event(500) + event(40) + "data: {}\n\n", false, 40},
		"cut short":            {eventsType, event(40), true, 100},
		"cut short after more": {eventsType, event(40) + event(250), true, 250},
		"cut after its end":    {eventsType, event(40) + "data: [DONE]\n\n", true, 40},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, store backend) {
				body := iotest.OneByteReader(strings.NewReader(test.body))
				if test.breaks {
					body = io.MultiReader(body, iotest.ErrReader(io.ErrUnexpectedEOF))
				}
				a := newReplica(t, store(), failFast(usageRule()), giving(test.contentType, body))
				equal(t, "body", a.readAll(t, t.Context()), test.body)
				equal(t, "spent", a.spent(t, "api"), test.want)
			})
		})
	}
}

func TestUsageSettlesEachRuleAndWakesAWaiter(t *testing.T) {
	onEveryStore(t, func(t *testing.T, store backend) {
		input, output := usageRule(), usageRule()
		input.Name, input.Usage, output.Costs[0].N = "input", httpquota.JSONField("input"), 600
		a := newReplica(t, store(), waiting(input, output), giving(jsonType, strings.NewReader(`{"input": 250, "usage": 30}`+"\n")))
		resp, err := a.open(t.Context(), api)
		must(t, err)
		second := a.start(t.Context(), api)

		// A Decoder stops before the end of the body.
		must(t, json.NewDecoder(resp.Body).Decode(new(any)))
		resp.Body.Close()
		between(t, "the second call's wait", took(func() { must(t, <-second) }), 0, time.Second)
		b := newReplica(t, store(), waiting(input, output), nil)
		equal(t, "input", b.spent(t, "input"), 250+100)
		equal(t, "output", b.spent(t, "api"), 30+600)
	})
}

func TestReaderDoesNotWaitForRedis(t *testing.T) {
	redistest.Simulate(t, func(t *testing.T, server *redistest.Redis) {
		for _, meterIsWaiting := range []bool{false, true} {
			r, client := usageRule(), server.Client()
			r.Name = fmt.Sprint(meterIsWaiting)
			a := newReplica(t, httpquota.NewRedisStore(client), failFast(r), giving(jsonType, strings.NewReader(`{"usage": 30}`)))
			ctx, meter := httpquota.WithMeter(t.Context())
			resp, err := a.open(ctx, api)
			must(t, err)

			answer := make(chan struct{})
			client.SetFault(func(run func() error) error {
				<-answer
				return run()
			})
			if meterIsWaiting {
				go func() { wantErr(t, meter.Settle(r.Name, 70), nil) }()
				synctest.Wait()
			}
			equal(t, "time to read", took(func() { _, _ = io.Copy(io.Discard, resp.Body) }), 0)
			close(answer)
			synctest.Wait()
			equal(t, "spent", a.spent(t, r.Name), 30)
		}
	})
}

func TestUsageSettlesACallThatWasEstimatedAtZero(t *testing.T) {
	onEveryStore(t, func(t *testing.T, store backend) {
		r := usageRule()
		r.Estimate = httpquota.JSONField("max_tokens")
		a := newReplica(t, store(), failFast(r), giving(jsonType, strings.NewReader(`{"usage": 30}`)))
		resp, err := a.client.Do(newPost(t.Context(), api, jsonType, strings.NewReader(`{"max_tokens": 0}`)))
		must(t, err)
		_, _ = io.Copy(io.Discard, resp.Body)
		synctest.Wait()
		equal(t, "spent", a.spent(t, "api"), 30)
	})
}

func TestStreamIsNotHeldBackAndSettlesWhenAbandoned(t *testing.T) {
	inMemory(t, func(t *testing.T, store backend) {
		stream, w := io.Pipe()
		r := usageRule()
		r.Limits = append(r.Limits, httpquota.Concurrency(1))
		a := newReplica(t, store(), failFast(r), giving(eventsType, stream))
		ctx, cancel := context.WithCancel(t.Context())
		resp, err := a.open(ctx, api)
		must(t, err)
		for _, piece := range []string{`data: {"usa`, "ge\": 300}\n\n"} {
			go fmt.Fprint(w, piece)
			p := make([]byte, 100)
			n, _ := resp.Body.Read(p)
			equal(t, "read", string(p[:n]), piece)
		}
		cancel()
		synctest.Wait()
		equal(t, "spent", a.spent(t, "api"), 300)
		a.mustGet(t, t.Context()) // the slot is free too
	})
}

func TestUsageAndMeterSettleOneCost(t *testing.T) {
	onEveryStore(t, func(t *testing.T, store backend) {
		a := newReplica(t, store(), failFast(usageRule()), roundTripper(func(req *http.Request) (*http.Response, error) {
			return giving(jsonType, strings.NewReader(`{"usage": 30}`)).RoundTrip(req)
		}))
		ctx, meter := httpquota.WithMeter(t.Context())
		a.readAll(t, ctx)
		for _, cost := range []int{30, 50} {
			must(t, meter.Settle("api", cost))
			synctest.Wait()
			equal(t, "spent after Settle", a.spent(t, "api"), cost)
		}

		ctx, meter = httpquota.WithMeter(t.Context())
		resp, err := a.open(ctx, api)
		must(t, err)
		must(t, meter.Settle("api", 200))
		_, _ = io.Copy(io.Discard, resp.Body)
		synctest.Wait()
		equal(t, "spent after Usage came last", a.spent(t, "api"), 50+30)
	})
}

func TestUsageAfterFeedbackHasReadTheBody(t *testing.T) {
	inMemory(t, func(t *testing.T, store backend) {
		const body = `{"usage": 30}`
		r := usageRule()
		r.Feedback = func(reply *httpquota.Reply) httpquota.Verdict { return httpquota.AsUsual().Cost(len(reply.Body())) }
		a := newReplica(t, store(), failFast(r), giving(jsonType, strings.NewReader(body)))
		equal(t, "body", a.readAll(t, t.Context()), body)
		equal(t, "spent", a.spent(t, "api"), 30)
	})
}

func TestUsageOfAGzippedResponse(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", jsonType)
		w.Header().Set("Content-Encoding", "gzip")
		zipper := gzip.NewWriter(w)
		fmt.Fprint(zipper, `{"usage": 30}`)
		zipper.Close()
	}))
	defer server.Close()
	r := usageRule()
	r.Match = []string{server.URL}
	for _, header := range []http.Header{{}, {"Accept-Encoding": {"gzip"}}} {
		a := newReplica(t, httpquota.NewMemoryStore(), failFast(r), server.Client().Transport)
		req := newPost(t.Context(), server.URL, jsonType, nil)
		req.Header = header
		resp, err := a.client.Do(req)
		must(t, err)
		body, err := io.ReadAll(resp.Body)
		must(t, err)
		resp.Body.Close()
		equal(t, "the caller gets it zipped", !json.Valid(body), len(header) > 0)
		equal(t, "spent", a.spent(t, "api"), 30)
	}
}

func TestUnreadableResponseKeepsTheEstimateAndIsLoggedOnce(t *testing.T) {
	for reason, usage := range map[string]httpquota.Measure{
		"Content-Type": httpquota.JSONField("usage"),
		"oops":         httpquota.MeasureFunc("broken", func([]byte) (int, bool) { panic("oops") }),
	} {
		r, j, body := usageRule(), new(journal), `{"usage": 30}`
		if r.Usage = usage; reason == "Content-Type" {
			body += "}"
		}
		a := newReplica(t, httpquota.NewMemoryStore(), j.attach(failFast(r)), roundTripper(func(req *http.Request) (*http.Response, error) {
			return giving(jsonType, strings.NewReader(body)).RoundTrip(req)
		}))
		for range 2 {
			equal(t, "body", a.readAll(t, t.Context()), body)
		}
		equal(t, "spent", a.spent(t, "api"), 200)
		equal(t, "log lines", j.logged("level="), 1)
		equal(t, "the reason is logged", j.logged(reason), 1)
	}
}
