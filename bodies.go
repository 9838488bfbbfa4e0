package httpquota

import (
	"context"
	"io"
	"net/http"
	"slices"

	"github.com/httpquota/httpquota/internal/body"
	"github.com/httpquota/httpquota/internal/engine"
)

// content returns the request's body for a rule that needs it. One that cannot
// be read is empty, so the call takes the shared bucket and the default cost.
func (p *planner) content(r *rule) (content body.Content, readable bool) {
	content, err := p.body.Content(p.req)
	if err != nil && p.ctx.Err() == nil {
		p.notes.unreadableRequest(p.ctx, r, err)
	}
	return content, err == nil
}

// keyValue returns the call's value for one of r's keys. It is not ok if the
// value is in a body that cannot be read, which has then been reported.
func (p *planner) keyValue(r *rule, k *Key) (value string, ok bool) {
	if k.source != fromBody {
		return k.value(r, p.req, p.opts), true
	}
	content, ok := p.content(r)
	return content.Field(k.name), ok
}

// cost returns what the call costs in a bucket with that quota.
func (p *planner) cost(m match, q *quota) int64 {
	r := m.rule
	if cost, ok := p.opts.costs[r.Name]; ok {
		return int64(min(cost, maxN+1))
	}
	if r.Estimate.isSet() && p.req != nil {
		content, _ := p.content(r)
		estimate, ok, err := r.Estimate.tryFind(content)
		if ok {
			return min(estimate, q.largestCost())
		} else if err != nil {
			p.notes.unreadableRequest(p.ctx, r, err)
		}
	}
	return int64(m.cost)
}

// largestCost is the most that one call can cost and still be admitted.
func (q *quota) largestCost() int64 {
	largest := int64(maxN)
	for i := range q.stored.Limits {
		if limit := &q.stored.Limits[i]; limit.Kind != engine.Interval {
			largest = min(largest, limit.N)
		}
	}
	return largest
}

// withBody returns a copy of req that has another body, or req if that is nil.
func withBody(req *http.Request, rc io.ReadCloser) *http.Request {
	if rc == nil {
		return req
	}
	req = new(*req)
	req.Body = rc
	return req
}

// watchUsage makes the reading of resp's body settle the rules that have a Usage.
func (p *Permit) watchUsage(ctx context.Context, resp *http.Response) {
	if slices.ContainsFunc(p.call.claims, func(cl claim) bool { return cl.Usage.isSet() }) {
		costs := slices.Repeat([]int64{noUsage}, len(p.call.claims))
		resp.Body = body.Tap(ctx, resp, &usage{ctx: ctx, permit: p, costs: costs})
	}
}

// A usage is the [body.Listener] that settles one call.
type usage struct {
	ctx    context.Context
	permit *Permit
	costs  []int64 // the last found for each of the call's rules, or noUsage
}

const noUsage = -1

func (u *usage) Found(content body.Content) {
	for i, cl := range u.permit.call.claims {
		if cost, ok, err := cl.Usage.tryFind(content); ok {
			u.costs[i] = cost
		} else if err != nil {
			u.permit.limiter.report.unreadableResponse(u.ctx, cl.rule, err)
		}
	}
}

func (u *usage) Ended(whole bool, err error) {
	p := u.permit
	for i, cl := range p.call.claims {
		if err != nil && cl.Usage.isSet() {
			p.limiter.report.unreadableResponse(u.ctx, cl.rule, err)
		}
		// A provider may go on working for a caller who has gone, so part of a body earns no refund.
		switch cost := u.costs[i]; {
		case cost == noUsage, !whole && cost <= p.call.take.Charges[i].Cost:
		case p.flight.Amending(): // the reader must not wait for the store's answer
			go p.settleLater(i, cost)
		default:
			p.settleLater(i, cost)
		}
	}
}
