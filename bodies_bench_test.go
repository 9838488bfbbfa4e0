package httpquota_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/httpquota/httpquota"
)

// BenchmarkBodies makes whole calls on the memory store, with a usual body and
// with larger ones. The "unread" case is the same call under a rule that needs no body.
func BenchmarkBodies(b *testing.B) {
	const sentence = `It is a truth \"universally\" acknowledged.\n` // about 11 tokens
	prompt := func(tokens int) string {
		return `{"messages": [{"content": "` + strings.Repeat(sentence, tokens/11) + `"}], "model": "m", "max_tokens": 1000}`
	}
	image := `{"url": "data:image/png;base64,` + strings.Repeat("iVBORw0K", 20<<20/8) + `", "model": "m"}`
	answer := func(tokens int) string {
		return `{"text": "` + strings.Repeat(sentence, tokens/11) + `", "usage": 1}`
	}
	stream := func(events int) string {
		const piece = `data: {"id": "chatcmpl-123", "object": "chat.completion.chunk", "choices": [{"index": 0, "delta": {"content": "word"}}]}`
		return strings.Repeat(piece+"\n\n", events) + event(1)
	}

	plain := rule(httpquota.TokenBucket(1e9, time.Second, 1e9))
	plain.NoFeedback = true
	estimating, settling := plain, plain
	estimating.Per = []httpquota.Key{httpquota.ByBody("model")}
	estimating.Estimate = httpquota.MaxOf(httpquota.TextTokens(), httpquota.JSONField("max_tokens"))
	settling.Usage = httpquota.JSONField("usage")

	for _, test := range []struct {
		name                      string
		rule                      httpquota.Rule
		request, answerType, body string
	}{
		{"unread", plain, prompt(3000), jsonType, answer(1000)},
		{"prompt of 3,000 tokens", estimating, prompt(3000), jsonType, ""},
		{"prompt of 30,000 tokens", estimating, prompt(30_000), jsonType, ""},
		{"prompt of 300,000 tokens", estimating, prompt(300_000), jsonType, ""},
		{"image of 20 MiB", estimating, image, jsonType, ""},
		{"answer of 1,000 tokens", settling, "", jsonType, answer(1000)},
		{"answer of 10,000 tokens", settling, "", jsonType, answer(10_000)},
		{"stream of 1,000 events", settling, "", eventsType, stream(1000)},
		{"stream of 10,000 events", settling, "", eventsType, stream(10_000)},
	} {
		b.Run(fmt.Sprintf("%s/%dkB", test.name, (len(test.request)+len(test.body))/1000), func(b *testing.B) {
			lim, err := httpquota.New(httpquota.NewMemoryStore(), waiting(test.rule))
			if err != nil {
				b.Fatal(err)
			}
			defer lim.Close()
			transport := lim.Transport(roundTripper(func(req *http.Request) (*http.Response, error) {
				resp := response(http.StatusOK, "Content-Type", test.answerType)
				resp.Body = io.NopCloser(strings.NewReader(test.body))
				return resp, req.Body.Close()
			}))
			b.ReportAllocs()
			for b.Loop() {
				resp, err := transport.RoundTrip(newPost(b.Context(), api, jsonType, strings.NewReader(test.request)))
				if err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
		})
	}
}
