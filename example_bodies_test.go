package httpquota_test

import (
	"fmt"
	"log"
	"net/http"
	"strings"
	"time"

	"github.com/httpquota/httpquota"
)

// Each model has its own bucket. A call is admitted on its prompt and its
// longest answer, and settled at what the response reports.
func ExampleMeasure() {
	tokens := httpquota.Rule{
		Name:     "tokens",
		Match:    []string{"POST api.example.com/v1/chat"},
		Per:      []httpquota.Key{httpquota.ByBody("model")},
		Limits:   []httpquota.Limit{httpquota.Paced(90_000, time.Minute)},
		Estimate: httpquota.SumOf(httpquota.TextTokens(), httpquota.JSONField("max_tokens")),
		Usage:    httpquota.JSONField("usage.total_tokens"),
	}
	lim, err := httpquota.New(httpquota.NewMemoryStore(), httpquota.Config{Rules: []httpquota.Rule{tokens}})
	if err != nil {
		log.Fatal(err)
	}

	const body = `{"model": "large", "prompt": "Explain a token bucket.", "max_tokens": 400}`
	req, err := http.NewRequest(http.MethodPost, "https://api.example.com/v1/chat", strings.NewReader(body))
	if err != nil {
		log.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	explanations, err := lim.Explain(req)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("admitted at", explanations[0].Cost)
	lim.Close()
	// Output: admitted at 407
}
