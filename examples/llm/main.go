// Llm sends a batch of prompts that is larger than the account's rate limit,
// and gets no 429. The rules are the Anthropic recipe, unedited: the model and
// the tokens come from the bodies, and the limits from the response headers.
// It runs for about 15 seconds, most of them spent waiting for quota.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/examples/recipes"
	"github.com/httpquota/httpquota/internal/llmtest"
	"github.com/httpquota/httpquota/quotafile"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	rules, err := recipes.Files.ReadFile("anthropic.yaml")
	if err != nil {
		return err
	}
	cfg, err := quotafile.Parse("anthropic.yaml", rules)
	if err != nil {
		return err
	}
	lim, err := httpquota.New(httpquota.NewMemoryStore(), cfg) // replicas would share a NewRedisStore
	if err != nil {
		return err
	}
	defer lim.Close()

	// A real program gives lim.Client to the vendor's SDK. Here a stand-in answers.
	provider := llmtest.Anthropic(llmtest.Limits{llmtest.Requests: 1000, llmtest.InputTokens: 100_000, llmtest.OutputTokens: 80_000})
	provider.Answer = func() llmtest.Answer { return llmtest.Answer{Tokens: 100, Takes: 300 * time.Millisecond} }
	client := lim.Client(&http.Client{Transport: provider})

	errs := make([]error, 105)
	var wg sync.WaitGroup
	for i := range errs {
		wg.Go(func() { errs[i] = ask(ctx, client, strings.Repeat("Sum it all up. ", 250)) })
	}
	wg.Wait()

	totals := provider.Totals()
	fmt.Fprintf(out, "%d prompts answered and %d refused\n", totals.Accepted, totals.Refused)
	fmt.Fprintf(out, "%d input tokens, with a limit of 100000 a minute\n", totals.Spent[llmtest.InputTokens])
	return errors.Join(errs...)
}

// ask knows nothing of rate limits.
func ask(ctx context.Context, client *http.Client, prompt string) error {
	body, err := json.Marshal(map[string]any{
		"model":      "example-model",
		"max_tokens": 400,
		"messages":   []map[string]string{{"role": "user", "content": prompt}},
	})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://api.anthropic.com/v1/messages", bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the provider answered %d", resp.StatusCode)
	}
	_, err = io.Copy(io.Discard, resp.Body) // the true cost is settled as the answer is read
	return err
}
