package httpquota

import (
	"bytes"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/httpquota/httpquota/internal/body"
)

const (
	maxPeek = 16 << 10

	// streamPatience is how long a ReplyCase waits for a body of unknown length,
	// which may be a stream. A refusal's body comes with its headers.
	streamPatience = 250 * time.Millisecond
)

// A Reply is a response as a [Rule]'s Feedback function sees it. The function
// must not change it, or keep it after returning.
type Reply struct {
	Request    *http.Request
	StatusCode int
	Header     http.Header

	resp   *http.Response
	prefix []byte
	peeked bool // prefix is all that Body gives
	waited bool // a ReplyCase has waited for the body
}

// NewReply returns the Reply for a response, for testing a Feedback function.
func NewReply(resp *http.Response) *Reply {
	if resp == nil {
		return new(Reply)
	}
	return &Reply{Request: resp.Request, StatusCode: resp.StatusCode, Header: resp.Header, resp: resp}
}

// Body returns up to the first 16 KiB of the body, all of which the caller can
// still read. It blocks until it has that much or the body ends, so do not
// call it on a response that streams. It is empty for a 101 response.
func (r *Reply) Body() []byte {
	if !r.peeked && r.hasBody() {
		r.peeked = true
		r.prefix, r.resp.Body = body.Peek(r.resp.Body, maxPeek)
	}
	return r.prefix
}

// bodySoFar is Body for a response that may stream.
func (r *Reply) bodySoFar() []byte {
	switch {
	case !r.hasBody() || body.IsStream(r.Header):
		return nil
	case r.resp.ContentLength > 0:
		return r.Body()
	case !r.peeked && !r.waited:
		r.waited = true
		r.prefix, r.resp.Body = body.PeekWithin(r.resp.Body, maxPeek, streamPatience)
	}
	return r.prefix
}

func (r *Reply) hasBody() bool {
	return r.resp != nil && r.resp.Body != nil && r.resp.Body != http.NoBody && r.StatusCode != http.StatusSwitchingProtocols
}

// A Verdict is what a rule makes of a [Reply]. The zero Verdict is [AsUsual].
// Its methods chain, as in AsUsual().Cost(0) or PauseFor(d).On("app").
type Verdict struct {
	ignore, pause bool
	duration      time.Duration

	hasCost bool
	cost    int

	hasCount  bool
	remaining int
	resetIn   time.Duration

	on string
}

// AsUsual reads the status and headers as if there were no Feedback function.
func AsUsual() Verdict { return Verdict{} }

// Ignore learns nothing from the status and headers, as for a 429 that is not about quota.
func Ignore() Verdict { return Verdict{ignore: true} }

// PauseFor pauses the bucket on every replica. MaxPause does not cap d. If d is
// not positive, the bucket backs off as after a 429 that names no time.
func PauseFor(d time.Duration) Verdict { return Verdict{pause: true, duration: min(d, maxWindow)} }

// Cost says what the call really cost, as [Meter.Settle] does. Zero makes it
// free. In a Feedback function, a negative n counts as zero.
func (v Verdict) Cost(n int) Verdict {
	v.hasCost, v.cost = true, n
	return v
}

// Remaining gives a count that no header gave: the provider has n left, in the
// rule's own unit, until resetIn from now. A resetIn of zero is the end of the
// rule's own window. MaxPause does not cap it.
func (v Verdict) Remaining(n int, resetIn time.Duration) Verdict {
	v.hasCount, v.remaining, v.resetIn = true, min(max(n, 0), maxN), min(max(resetIn, 0), maxWindow)
	return v
}

// On gives the reply, with the rest of the verdict, to another of the call's
// rules. If that rule does not match the call, this is logged once and the
// reply is taken as usual.
func (v Verdict) On(rule string) Verdict {
	v.on = rule
	return v
}

// A ReplyCase gives a [Verdict] without a Feedback function. Every condition
// that is set must hold.
type ReplyCase struct {
	// Status lists the status codes to which the case applies.
	Status []int

	// Header gives values that headers must have, in any case. "*" is any value,
	// and "" is no such header.
	Header map[string]string

	// Body is text that the first 16 KiB of the body must contain. The body is
	// read only if the other conditions hold, and never if its Content-Type is
	// a stream's. One of unknown length is judged by what comes within 250 ms.
	Body string

	// Then is the verdict. Here a longer Retry-After beats a pause.
	Then Verdict
}

func (c *ReplyCase) matches(r *Reply) bool {
	if len(c.Status) > 0 && !slices.Contains(c.Status, r.StatusCode) {
		return false
	}
	for name, want := range c.Header {
		if got := strings.TrimSpace(headerValue(r.Header, name)); !strings.EqualFold(got, want) && (want != "*" || got == "") {
			return false
		}
	}
	return c.Body == "" || bytes.Contains(r.bodySoFar(), []byte(c.Body))
}

func (r *rule) compileReplies(v *validator) {
	if r.Follow != "" && !httpguts.ValidHeaderFieldName(r.Follow) {
		v.fail("Follow", "%.128q is not a valid header name: give the name alone, such as X-RateLimit-Remaining", r.Follow)
	}
	for _, field := range []struct {
		name string
		set  bool
	}{{"Follow", r.Follow != ""}, {"Replies", len(r.Replies) > 0}} {
		if r.NoFeedback && field.set {
			v.fail(field.name, "would never see a reply: remove it or NoFeedback")
		}
	}
	if len(r.Replies) > maxReplies {
		v.fail("Replies", "has %d cases: use at most %d", len(r.Replies), maxReplies)
		return
	}
	r.Follow, r.Replies, r.redirects = http.CanonicalHeaderKey(r.Follow), slices.Clone(r.Replies), r.Feedback != nil
	for i := range r.Replies {
		c := &r.Replies[i]
		given := c.Header
		c.Status, c.Header, r.redirects = slices.Clone(c.Status), make(map[string]string), r.redirects || c.Then.on != ""
		for _, name := range slices.Sorted(maps.Keys(given)) {
			if c.Header[http.CanonicalHeaderKey(name)] = given[name]; !httpguts.ValidHeaderFieldName(name) {
				v.failAt("Replies", i, "%.128q is not a valid header name: give the name alone, such as X-RateLimit-Scope", name)
			}
		}
		if j := slices.IndexFunc(c.Status, func(status int) bool { return status < 100 || status > 999 }); j >= 0 {
			v.failAt("Replies", i, "%d is not a status code: use one such as 429", c.Status[j])
		}
		if len(c.Body) > maxPeek {
			v.failAt("Replies", i, "the text is %d bytes long: use at most %d, which is all that is read", len(c.Body), maxPeek)
		}
		if c.Then.cost < 0 || c.Then.cost > maxN {
			v.failAt("Replies", i, "the cost is %d: use 0, which is free, to %d", c.Then.cost, maxN)
		}
	}
}

// checkTargets reports the cases that give a reply to a rule which does not exist.
func (r *rule) checkTargets(set *ruleset, v *validator) {
	for i, c := range r.Replies {
		if c.Then.on != "" && set.byName[c.Then.on] == nil {
			v.failAt("Replies", i, "there is no rule named %.128q: name one of %.256q", c.Then.on, set.names())
		}
	}
}
