package llm

import (
	"flag"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/httpquota/httpquota/internal/llmtest"
)

var (
	all  = flag.Bool("all", false, "run every case")
	seed = flag.Uint64("seed", 1, "the seed of the prompts' sizes and the answers' times")
)

// Every case must reach these after its warm-up.
const (
	minShare    = 90 // percent of the quota that no other program took
	maxRefusals = 1  // per 100 requests
	maxGap      = 10 * time.Second
)

// An account is a provider's rate limits, with one that binds.
type account struct {
	vendor vendor
	binds  llmtest.Unit
	quota  int // of that unit per minute; the other limits are roomy
	quick  bool
}

// The callers could send about 450 requests a minute, with 720,000 tokens of
// prompts and 200,000 of answers.
var accounts = []account{
	{openAI, llmtest.Requests, 200, false},
	{openAI, llmtest.Tokens, 300_000, true},
	{anthropic, llmtest.Requests, 200, true},
	{anthropic, llmtest.InputTokens, 300_000, true},
	{anthropic, llmtest.OutputTokens, 80_000, true},

	// These are of the size of the lowest paid tiers.
	{openAI, llmtest.Requests, 50, false},
	{openAI, llmtest.Tokens, 30_000, false},
	{anthropic, llmtest.Requests, 50, false},
	{anthropic, llmtest.InputTokens, 30_000, false},
	{anthropic, llmtest.OutputTokens, 8_000, false},
}

func TestRecipesUseTheQuotaWithoutRefusals(t *testing.T) {
	for _, a := range accounts {
		for _, others := range []int{0, 30} {
			if !*all && (!a.quick || others > 0 && a.binds != llmtest.Tokens) {
				continue
			}
			t.Run(fmt.Sprintf("%s/%s/%d/others=%d%%", a.vendor.name, a.binds, a.quota, others), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					r := run(t, a, others)
					t.Logf("%.1f%% of the quota, %.2f 429s per 100, longest gap %.1fs", r.share, r.refusals, r.gap.Seconds())
					if r.share < minShare || r.refusals > maxRefusals || r.gap > maxGap {
						t.Errorf("want at least %d%%, at most %d per 100, and no gap above %v", minShare, maxRefusals, maxGap)
					}
				})
			})
		}
	}
}
