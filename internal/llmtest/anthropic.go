package llmtest

import (
	"fmt"
	"math"
	"net/http"
	"strconv"
	"time"
)

// Anthropic returns a stand-in for POST /v1/messages. It charges input on
// arrival and output as it is produced, and reports tokens to the nearest thousand.
func Anthropic(limits Limits) *Provider { return newProvider(anthropic{}, limits) }

type anthropic struct{}

func (anthropic) price(q question) map[Unit]int {
	return map[Unit]int{Requests: 1, InputTokens: q.promptTokens()}
}

func (anthropic) report(h http.Header, unit Unit, b *bucket) {
	prefix, remaining := "Anthropic-Ratelimit-"+string(unit), max(b.level, 0)
	if unit != Requests {
		remaining = math.Round(remaining/1000) * 1000
	}
	h.Set(prefix+"-Limit", strconv.Itoa(int(b.size)))
	h.Set(prefix+"-Remaining", strconv.Itoa(int(remaining)))
	h.Set(prefix+"-Reset", time.Now().Add(b.timeTo(b.size)).UTC().Format(time.RFC3339))
}

func (anthropic) refusal(h http.Header, wait time.Duration) string {
	h.Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
	return `{"type": "error", "error": {"type": "rate_limit_error", "message": "Rate limit reached"}}`
}

func (a anthropic) whole(q question, tokens int) string {
	return `{"type": "message", "role": "assistant", "content": [{"type": "text", "text": "Hello."}], "usage": ` + a.usage(q, tokens) + "}"
}

func (a anthropic) stream(q question, tokens int) (first, piece, last string) {
	event := func(name, fields string) string {
		return fmt.Sprintf("event: %s\ndata: {\"type\": %q%s}\n\n", name, name, fields)
	}
	first = event("message_start", `, "message": {"role": "assistant", "content": [], "usage": `+a.usage(q, 1)+"}") +
		event("content_block_start", `, "index": 0, "content_block": {"type": "text", "text": ""}`)
	piece = event("content_block_delta", `, "index": 0, "delta": {"type": "text_delta", "text": "Hello."}`)
	last = event("content_block_stop", `, "index": 0`) +
		event("message_delta", fmt.Sprintf(`, "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": %d}`, tokens)) +
		event("message_stop", "")
	return first, piece, last
}

func (anthropic) usage(q question, tokens int) string {
	return fmt.Sprintf(`{"input_tokens": %d, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0, "output_tokens": %d}`, q.promptTokens(), tokens)
}
