package clients

import (
	"context"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/internal/llmtest"
	"github.com/httpquota/httpquota/quotafile"
)

// llmClient keeps the timeout of the client that openai-go and anthropic-sdk-go make for themselves.
func llmClient(lim *httpquota.Limiter) *http.Client {
	base := http.DefaultTransport.(*http.Transport).Clone()
	base.ResponseHeaderTimeout = 10 * time.Minute
	return lim.Client(&http.Client{Transport: base})
}

// dialSilentServer makes http.DefaultTransport reach a server that reads a request and never answers.
func dialSilentServer(t *testing.T) {
	usual := http.DefaultTransport
	t.Cleanup(func() { http.DefaultTransport = usual })
	http.DefaultTransport = &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() { _, _ = io.Copy(io.Discard, server) }()
		return client, nil
	}}
}

// prompt is 500 tokens to the stand-ins, and 625 to TextTokens.
var prompt = strings.TrimSpace(strings.Repeat("word ", 500))

// loadRecipe returns a Limiter with a recipe's rules. Each also gets a limit
// that is never reached, so that Status shows what it was charged.
func loadRecipe(t *testing.T, name string) *limiter {
	cfg, err := quotafile.Load("../../examples/recipes/" + name + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	for i := range cfg.Rules {
		cfg.Rules[i].Limits = append(cfg.Rules[i].Limits, httpquota.FixedWindow(1_000_000, 24*time.Hour))
	}
	lim, err := httpquota.New(httpquota.NewMemoryStore(), cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { lim.Close() })
	return &limiter{Limiter: lim}
}

const pipelineCalls = 120

// expectPipeline has four workers make pipelineCalls, which must be more than
// the provider's buckets hold. All must be answered, with no 429.
func expectPipeline(t *testing.T, provider *llmtest.Provider, call func(context.Context) (answer string, err error)) {
	t.Helper()
	provider.Answer = func() llmtest.Answer { return llmtest.Answer{Tokens: 100, Takes: 500 * time.Millisecond} }
	const workers = 4
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() {
			for range pipelineCalls / workers {
				if answer, err := call(t.Context()); answer != "Hello." || err != nil {
					t.Errorf("got %q, %v", answer, err)
					return
				}
			}
		})
	}
	wg.Wait()
	if got := provider.Totals(); got.Accepted != pipelineCalls || got.Refused > 0 {
		t.Errorf("the provider saw %+v", got)
	}
}
