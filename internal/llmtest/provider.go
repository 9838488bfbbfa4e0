// Package llmtest stands in for the APIs of OpenAI and Anthropic. It counts as
// their documentation says that they do, and knows nothing of httpquota.
//
// It uses no sockets, so it works in a synctest bubble.
package llmtest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"
)

// A Unit is what a rate limit counts. It is spelled as in the headers.
type Unit string

// OpenAI limits Requests and Tokens. Anthropic limits all but Tokens.
const (
	Requests     Unit = "requests"
	Tokens       Unit = "tokens"
	InputTokens  Unit = "input-tokens"
	OutputTokens Unit = "output-tokens"
)

// Limits are amounts per minute, which each model gets for itself.
type Limits map[Unit]int

// An Answer is what a model makes of one request.
type Answer struct {
	Tokens int // cut to the request's max_tokens
	Takes  time.Duration
}

// A Provider is an [http.RoundTripper] that answers chat requests, streamed or
// not. It takes each word of a prompt as one token.
type Provider struct {
	// Answer is called for each accepted request, one at a time. Set it before the first.
	Answer func() Answer

	vendor vendor
	limits Limits

	mu     sync.Mutex
	models map[string]buckets
	totals Totals
}

// Totals is what a Provider has seen so far, over all models.
type Totals struct {
	Accepted, Refused int
	Spent             map[Unit]int // by requests, and not by Drain
}

// A vendor is one provider's way of counting and of answering.
type vendor interface {
	// price is what a request is charged on arrival. It is refused unless every bucket holds that much.
	price(q question) map[Unit]int
	report(h http.Header, unit Unit, b *bucket)
	refusal(h http.Header, wait time.Duration) (body string)
	whole(q question, tokens int) (body string)
	stream(q question, tokens int) (first, piece, last string)
}

// A question is a request's body.
type question struct {
	Model               string
	Stream              bool
	MaxTokens           int `json:"max_tokens"`
	MaxCompletionTokens int `json:"max_completion_tokens"`
	Messages            []struct{ Content json.RawMessage }
}

func (q question) maxTokens() int { return max(q.MaxTokens, q.MaxCompletionTokens) }

func (q question) promptTokens() (n int) {
	for _, m := range q.Messages {
		n += strings.Count(string(m.Content), " ") + 1
	}
	return n
}

func newProvider(v vendor, limits Limits) *Provider {
	return &Provider{
		Answer: func() Answer { return Answer{Tokens: 100} },
		vendor: v, limits: limits, models: make(map[string]buckets), totals: Totals{Spent: make(map[Unit]int)},
	}
}

// Totals returns a copy of the totals.
func (p *Provider) Totals() Totals {
	p.mu.Lock()
	defer p.mu.Unlock()
	totals := p.totals
	totals.Spent = maps.Clone(totals.Spent)
	return totals
}

// Drain takes n from a model's bucket, as another program on the account
// would. It takes nothing, and returns false, if there is less than that.
func (p *Provider) Drain(model string, unit Unit, n float64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	b := p.buckets(model)[unit]
	if b.level < n {
		return false
	}
	b.level -= n
	return true
}

// RoundTrip implements [http.RoundTripper]. The headers give the counts as
// they were on arrival, however long the answer then takes.
func (p *Provider) RoundTrip(req *http.Request) (*http.Response, error) {
	defer req.Body.Close()
	var q question
	if err := json.NewDecoder(req.Body).Decode(&q); err != nil {
		return nil, fmt.Errorf("llmtest: reading the request: %w", err)
	}
	resp := &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Request: req, Header: http.Header{"Content-Type": {"application/json"}}}
	answer, wait := p.admit(q, resp.Header)
	switch {
	case wait > 0:
		resp.StatusCode = http.StatusTooManyRequests
		resp.Body = io.NopCloser(strings.NewReader(p.vendor.refusal(resp.Header, wait)))
	case q.Stream:
		resp.Header.Set("Content-Type", "text/event-stream")
		resp.Body = p.stream(req.Context(), q, answer)
	default:
		if err := p.produce(req.Context(), q.Model, answer, io.Discard, ""); err != nil {
			return nil, err
		}
		resp.Body = io.NopCloser(strings.NewReader(p.vendor.whole(q, answer.Tokens)))
	}
	resp.Header.Set("Date", time.Now().UTC().Format(http.TimeFormat))
	return resp, nil
}

// admit charges a request, unless it would have to wait, and puts the counts in h.
func (p *Provider) admit(q question, h http.Header) (answer Answer, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	buckets, price := p.buckets(q.Model), p.vendor.price(q)
	for unit, b := range buckets {
		wait = max(wait, b.timeTo(float64(max(price[unit], 1))))
	}
	for unit, b := range buckets {
		if wait == 0 {
			p.spend(b, unit, price[unit])
		}
		p.vendor.report(h, unit, b)
	}
	if wait > 0 {
		p.totals.Refused++
		return Answer{}, wait
	}
	p.totals.Accepted++
	answer = p.Answer()
	if limit := q.maxTokens(); limit > 0 {
		answer.Tokens = min(answer.Tokens, limit)
	}
	return answer, 0
}

func (p *Provider) stream(ctx context.Context, q question, answer Answer) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		first, piece, last := p.vendor.stream(q, answer.Tokens)
		_, err := io.WriteString(w, first)
		if err == nil {
			err = p.produce(ctx, q.Model, answer, w, piece)
		}
		if err == nil {
			_, err = io.WriteString(w, last)
		}
		w.CloseWithError(err)
	}()
	return r
}

// produce takes the answer's time. In each second of it, it charges that
// second's output, which may overdraw the bucket, and writes piece to w.
func (p *Provider) produce(ctx context.Context, model string, answer Answer, w io.Writer, piece string) error {
	steps := int(answer.Takes/time.Second) + 1
	for i := range steps {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(answer.Takes / time.Duration(steps)):
		}
		p.mu.Lock()
		if b := p.buckets(model)[OutputTokens]; b != nil {
			p.spend(b, OutputTokens, answer.Tokens*(i+1)/steps-answer.Tokens*i/steps)
		}
		p.mu.Unlock()
		if _, err := io.WriteString(w, piece); err != nil {
			return err
		}
	}
	return nil
}

// spend needs p.mu.
func (p *Provider) spend(b *bucket, unit Unit, n int) {
	b.level -= float64(n)
	p.totals.Spent[unit] += n
}

// buckets returns a model's buckets, refilled up to now. It needs p.mu.
func (p *Provider) buckets(model string) buckets {
	if p.models[model] == nil {
		p.models[model] = make(buckets)
		for unit, n := range p.limits {
			p.models[model][unit] = &bucket{size: float64(n), level: float64(n), at: time.Now()}
		}
	}
	for _, b := range p.models[model] {
		b.level, b.at = min(b.size, b.level+b.size*time.Since(b.at).Minutes()), time.Now()
	}
	return p.models[model]
}

type buckets map[Unit]*bucket

// A bucket refills steadily, from empty to full in a minute.
type bucket struct {
	size, level float64
	at          time.Time
}

// timeTo returns how long the bucket takes to reach a level.
func (b *bucket) timeTo(level float64) time.Duration {
	return time.Duration(max(level-b.level, 0) / b.size * float64(time.Minute))
}
