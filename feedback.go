package httpquota

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/follow"
	"github.com/httpquota/httpquota/internal/hint"
	"github.com/httpquota/httpquota/internal/learn"
)

const (
	maxBackoff = time.Minute

	// A reply whose Date is older than this came from a cache. A fresh one can be
	// a second old, since a Date is rounded down.
	cachedAge = 2 * time.Second
)

// A hearing is what one of a call's rules is to make of the reply.
type hearing struct {
	verdict  Verdict
	fromCase bool // the verdict is a ReplyCase's
	asUsual  bool // the rule takes the status, Retry-After, and a count that no rule follows
	news     follow.News
}

// observe learns what the provider's response has to teach.
func (p *Permit) observe(req *http.Request, resp *http.Response) {
	ctx, c, report := req.Context(), p.call, &p.limiter.report
	if resp.StatusCode == http.StatusTooManyRequests {
		report.emit(ctx, Event{Kind: EventThrottled, Rule: c.claims[max(c.usual, 0)].Name})
	}
	hearings := slices.Grow(make([]hearing, 0, 3), len(c.claims))[:len(c.claims)]
	p.judge(req, resp, hearings)

	var followed []string
	for _, cl := range c.claims {
		if cl.Follow != "" && !cl.Shadow {
			followed = append(followed, cl.Follow)
		}
	}
	explained := -1 // the rule whose own count explains a refusal
	for i := range hearings {
		if p.read(i, &hearings[i], resp, followed) && !c.claims[i].Shadow {
			explained = i
		}
	}
	for i := range hearings {
		h := &hearings[i]
		if h.verdict.hasCost {
			p.settleLater(i, h.news.Cost)
		}
		if explained >= 0 && h.news.Outcome == learn.Refused && !h.verdict.pause && !h.news.Explains() {
			h.news.Outcome = learn.Unknown
			if h.news.Answer == engine.Backoff && h.news.Least == 0 {
				h.news.Answer = 0 // the rule whose count it is does the waiting
			}
		}
		if c.take.Charges[i].Hears || h.asUsual || h.verdict != AsUsual() {
			p.hear(ctx, i, &h.news, resp.StatusCode)
		}
	}
}

// judge finds each rule's verdict, and gives it to the rule that it is about.
func (p *Permit) judge(req *http.Request, resp *http.Response, hearings []hearing) {
	c := p.call
	if c.usual >= 0 {
		hearings[c.usual].asUsual = true
	}
	var reply *Reply
	for i, cl := range c.claims {
		if !c.judges(i) || cl.Feedback == nil && len(cl.Replies) == 0 {
			continue
		}
		if reply == nil {
			reply = NewReply(resp)
			reply.Request = req
		}
		v, fromCase := cl.verdict(reply)
		target := i
		if v.on != "" && v.on != cl.Name {
			target = slices.IndexFunc(c.claims, func(other claim) bool { return other.Name == v.on })
			if target < 0 {
				p.limiter.report.strayVerdict(req.Context(), cl.rule, v.on)
			}
			if target < 0 || cl.Shadow {
				continue
			}
			hearings[i].asUsual, hearings[target].asUsual = false, true
		}
		if v != AsUsual() {
			hearings[target].verdict, hearings[target].fromCase = v, fromCase
		}
	}
}

// verdict tries the rule's Replies, and then its Feedback function. If that
// panics, nobody will get the response, so it closes the body.
func (r *rule) verdict(reply *Reply) (v Verdict, fromCase bool) {
	for i := range r.Replies {
		if r.Replies[i].matches(reply) {
			return r.Replies[i].Then, true
		}
	}
	if r.Feedback == nil {
		return AsUsual(), false
	}
	returned := false
	defer func() {
		if !returned && reply.resp.Body != nil {
			reply.resp.Body.Close()
		}
	}()
	v = r.Feedback(reply)
	returned = true
	return v, false
}

// read fills in the news for the call's i'th rule. It reports whether a count in
// the rule's own unit explains a refusal.
func (p *Permit) read(i int, h *hearing, resp *http.Response, followed []string) (explains bool) {
	cl, v, n, status := p.call.claims[i], h.verdict, &h.news, resp.StatusCode
	*n = p.noNews(i)
	if v.hasCost {
		n.Cost = int64(min(max(v.cost, 0), maxN))
	}
	maxPause, reader := p.call.set.MaxPause, cl.quota.reader
	reader.Followed = followed

	var usual hint.Answer
	if h.asUsual && !v.ignore && !v.pause {
		usual = reader.Usual(status, resp.Header, time.Now)
	}
	guessed := usual.Guessed // a reset was taken for milliseconds
	switch {
	case v.hasCount:
		n.Count = p.count(i, hint.Count{Known: true, Remaining: int64(v.remaining), HasReset: v.resetIn > 0, ResetIn: v.resetIn})
		n.Count.Trusted = true
	case v.ignore:
	case cl.Follow != "":
		own := reader.Follow(cl.Follow, status, resp.Header, time.Now)
		n.Count, guessed = p.count(i, own), guessed || own.Guessed
		if usual.Count.Known && usual.Count.Remaining == 0 { // a bucket follows one count, and only stops for others
			usual.Spent, usual.Coarse = max(usual.Spent, usual.Count.ResetIn), usual.Coarse || usual.Count.Coarse
		}
	default:
		n.Count, n.InCalls = p.count(i, usual.Count), true
		guessed = guessed || usual.Count.Guessed
	}
	if n.Count.Known && !v.hasCount {
		n.Count.Cached = isCached(resp)
	}

	refusal := status == http.StatusTooManyRequests || status/100 == 4 && (usual.RetryAfter > 0 || n.Count.Known && n.Count.Remaining == 0)
	switch {
	case v.pause:
		n.Outcome = learn.Refused
	case v.ignore || status >= http.StatusInternalServerError:
	case !refusal:
		n.Outcome, n.Answer = learn.Accepted, engine.Fine
	case h.asUsual || n.Explains():
		n.Outcome = learn.Refused
	}

	pause := min(usual.RetryAfter, maxPause)
	if pause == 0 {
		if pause = min(usual.Spent, maxPause); usual.Coarse {
			pause = min(pause+time.Second, maxPause) // the reset may have been rounded down
		}
	}
	if v.pause {
		if pause = v.duration; h.fromCase {
			pause = max(pause, min(hint.RetryAfter(resp.Header, time.Now), maxPause))
		}
	}
	explains = n.Outcome == learn.Refused && !n.InCalls && n.Explains()
	mustWait := explains || h.asUsual && !v.ignore && status == http.StatusTooManyRequests || v.hasCount && v.remaining == 0 && !n.Count.HasReset
	switch {
	case guessed && n.Outcome == learn.Refused && !v.pause && usual.RetryAfter == 0:
		// If the reset was in seconds after all, refusals go on, and must grow rare.
		n.Answer, n.For, n.Least = engine.Backoff, min(reader.Window, maxPause), max(pause, n.Spent())
	case pause > 0:
		n.Answer, n.For = engine.Stop, pause
	case v.pause || mustWait && n.Spent() == 0:
		n.Answer, n.For = engine.Backoff, min(maxBackoff, maxPause)
	}
	return explains
}

// noNews is the news of a call that got no reply.
func (p *Permit) noNews(i int) follow.News {
	n := follow.News{Cost: p.call.take.Charges[i].Cost, Rule: p.call.claims[i].quota.learner}
	n.Rule.MaxPause, n.Rule.Settles = engine.Ceil(p.call.set.MaxPause), p.call.claims[i].Usage.isSet()
	return n
}

// count converts a count for the call's i'th bucket. One with no reset lasts
// until the rule's own window ends.
func (p *Permit) count(i int, c hint.Count) learn.Count {
	count := learn.Count{
		Known: c.Known, Remaining: min(c.Remaining, maxN), Limit: min(c.Limit, maxN),
		HasReset: c.HasReset, ResetIn: engine.Ceil(min(c.ResetIn, maxWindow)), Coarse: c.Coarse,
	}
	if !c.Known || c.HasReset {
		return count
	}
	q, grant := p.call.claims[i].quota, p.flight.Grant()
	s := &grant.Standings[i]
	for j := range q.stored.Limits {
		limit := &q.stored.Limits[j]
		if limit.Window != q.learner.Window && c.Window == 0 || limit.Window != engine.Ceil(c.Window) && c.Window > 0 {
			continue
		}
		ends := s.At + limit.Window
		switch {
		case limit.Kind == engine.Calendar:
			ends = limit.NextReset(s.At)
		case limit.Kind == engine.Fixed && s.Closes > 0:
			ends = min(s.Closes, s.At+limit.Span())
		case limit.Kind == engine.TokenBucket:
			ends = s.At + engine.Micros(min(float64(limit.Window)*float64(max(limit.N-c.Remaining, 1))/float64(limit.Refill), float64(engine.Forever)))
		}
		count.HasReset, count.ResetIn = true, max(count.ResetIn, ends-s.At-engine.Ceil(time.Since(grant.Stamped)))
	}
	return count
}

func isCached(resp *http.Response) bool {
	date := resp.Header["Date"]
	if len(date) == 0 {
		return false
	}
	sent, err := http.ParseTime(date[0])
	return err == nil && time.Since(sent) > cachedAge
}

// hear passes news on to the call's i'th bucket.
func (p *Permit) hear(ctx context.Context, i int, n *follow.News, status int) {
	p.limiter.follower.Hear(ctx, p.flight.Grant(), i, n)
	switch r, report := p.call.claims[i].rule, &p.limiter.report; {
	case n.Answer == engine.Stop:
		report.paused(ctx, r, status, n.For)
	case n.Answer == engine.Backoff:
		report.paused(ctx, r, status, n.Least)
	case n.Rule.PerDay == 0 && n.Spent() > 0:
		report.paused(ctx, r, status, n.Spent())
	}
}

// lost tells the rules that listen that the call got no reply.
func (p *Permit) lost(ctx context.Context) {
	for i := range p.call.claims {
		if p.call.take.Charges[i].Hears {
			p.hear(ctx, i, new(p.noNews(i)), 0)
		}
	}
}
