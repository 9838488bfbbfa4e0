package httpquota

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"

	"github.com/httpquota/httpquota/internal/body"
	"github.com/httpquota/httpquota/internal/engine"
)

// A call is a subject's claims under one ruleset.
type call struct {
	set    *ruleset
	claims []claim // one for each of take.Charges
	take   engine.Take
	meter  *Meter
	usual  int // the index of the rule that takes the provider's reply as usual, or -1

	// Most calls match one rule, and so need no allocation besides this one.
	oneClaim  [1]claim
	oneCharge [1]engine.Charge
}

// A claim is a rule that applies to a call, with the limits of the call's bucket.
type claim struct {
	*rule
	quota *quota
	group string // the value of FairBy
}

// spareCalls keeps a flood of refusals from making garbage. It gets only calls
// that were refused from memory, to which no store or line can still refer.
var spareCalls = sync.Pool{New: func() any { return new(call) }}

// A planner turns a subject into a call.
type planner struct {
	set   *ruleset
	ctx   context.Context
	opts  *options
	req   *http.Request // nil for Acquire
	body  body.Request
	notes planNotes
}

// planNotes hears of what is amiss with a call, but does not fail it.
type planNotes interface {
	missingKey(context.Context, *rule, Key)
	unreadableRequest(context.Context, *rule, error)
	skipped(context.Context, *rule, error) // a shadow rule cannot count the call
}

// plan returns the claims of a subject, or nil if it is to pass untouched.
func (a *admission) plan() (*call, error) {
	set, report := a.limiter.rules.Load(), &a.limiter.report
	switch {
	case set.Disabled || a.opts.bypass:
		return nil, nil
	case a.resend != nil:
		return a.resend.again(set, a.skip), nil
	}
	found := make([]match, 0, 8)
	var err error
	if a.req != nil {
		found = set.match(found, a.req, a.opts)
	} else {
		found, err = set.named(found, a.names, a.opts, a.checked)
	}
	if len(a.skip) > 0 {
		found = slices.DeleteFunc(found, func(m match) bool { return m.rule.Shadow && slices.Contains(a.skip, m.rule.Name) })
	}
	// A call that was valid when it arrived stays so when an Update removes a rule.
	if len(found) > 0 && !a.checked {
		a.checked, err = true, set.check(a.opts)
	}
	if len(found) == 0 || err != nil {
		return nil, err
	}
	p := planner{set: set, ctx: a.ctx, opts: a.opts, req: a.req, body: a.body, notes: report}
	c, err := p.call(found)
	a.body = p.body.Keep()
	if err != nil || len(c.claims) == 0 {
		return nil, err
	}
	return c, nil
}

// call finds the bucket, the limits and the cost of a call under each rule that applies.
func (p *planner) call(found []match) (*call, error) {
	for i := len(found) - 1; len(found) > maxRulesPerCall; i-- {
		err := invalidCall("%d rules apply to one call, and at most %d may", len(found), maxRulesPerCall)
		if i < 0 {
			return nil, err
		} else if found[i].rule.Shadow {
			p.notes.skipped(p.ctx, found[i].rule, err)
			found = slices.Delete(found, i, i+1)
		}
	}
	c := spareCalls.Get().(*call)
	*c = call{set: p.set, meter: p.opts.meter, usual: -1, take: engine.Take{Calls: 1, Priority: p.opts.priority}}
	c.claims, c.take.Charges = c.oneClaim[:0], c.oneCharge[:0]
	for _, m := range found {
		if err := p.add(c, m); err != nil && m.rule.Shadow {
			p.notes.skipped(p.ctx, m.rule, err)
		} else if err != nil {
			return nil, err
		}
	}
	if p.req != nil {
		c.chooseListeners()
	}
	return c, nil
}

// add adds a rule's claim to c.
func (p *planner) add(c *call, m match) error {
	r, values := m.rule, make([]string, 0, 4)
	for i := range r.Per {
		value, ok := p.keyValue(r, &r.Per[i])
		if len(value) > maxKeyValue {
			return invalidCall("rule %q: the value of %q is %d bytes long, and at most %d are allowed", r.Name, r.Per[i], len(value), maxKeyValue)
		}
		if value == "" && ok {
			p.notes.missingKey(p.ctx, r, r.Per[i])
		}
		values = append(values, value)
	}
	if cost := p.opts.costs[r.Name]; cost < 0 {
		return negativeCost(r, cost)
	}
	q, given, err := r.quotaFor(values, p.opts)
	if err != nil {
		return err
	}
	cl := claim{rule: r, quota: q}
	if r.FairBy.source != "" && (p.req != nil || r.FairBy.source == fromLabel) {
		cl.group, _ = p.keyValue(r, &r.FairBy)
	}
	c.claims = append(c.claims, cl)
	c.take.Charges = append(c.take.Charges, engine.Charge{
		Rule: q.stored, ID: r.bucket(values), Cost: p.cost(m, q),
		Patient: !r.Shadow && p.set.maxWait(r, p.opts) > 0, About: r.about(q, given, values),
	})
	return nil
}

// chooseListeners marks the rules that will hear the provider's reply.
func (c *call) chooseListeners() {
	for i, cl := range c.claims {
		if !cl.Shadow && !cl.NoFeedback && (c.usual < 0 || len(cl.Per) >= len(c.claims[c.usual].Per)) {
			c.usual = i
		}
	}
	redirects := false
	for i, cl := range c.claims {
		redirects = redirects || c.judges(i) && cl.redirects
	}
	for i, cl := range c.claims {
		c.take.Charges[i].Hears = c.judges(i) || redirects && !cl.Shadow && !cl.NoFeedback
	}
}

// judges reports whether the call's i'th rule reads its reply.
func (c *call) judges(i int) bool {
	return i == c.usual || c.claims[i].Follow != "" || len(c.claims[i].Replies) > 0
}

// again returns the claims of a second sending of a call, which already has its
// slots, without the rules in skip. It returns nil if that leaves none.
func (c *call) again(set *ruleset, skip []string) *call {
	next := &call{set: set, usual: -1, take: engine.Take{Calls: 1, Priority: maxPriority}}
	for i, charge := range c.take.Charges {
		if cl := c.claims[i]; !slices.Contains(skip, cl.Name) {
			charge.Rule, charge.Hears, charge.Patient = cl.quota.inTime, false, !cl.Shadow
			next.claims, next.take.Charges = append(next.claims, cl), append(next.take.Charges, charge)
		}
	}
	if len(next.claims) == 0 {
		return nil
	}
	return next
}

// check reports a mistake in a call's options.
func (s *ruleset) check(opts *options) error {
	switch {
	case opts.mode < 0 || opts.mode > Wait:
		return invalidCall("WithMode: %d is not a mode: use FailFast or Wait", opts.mode)
	case opts.hasWeight && (opts.weight < 1 || opts.weight > maxN):
		return invalidCall("WithWeight: the weight is %d: use 1 to %d", opts.weight, maxN)
	case len(opts.costs)+len(opts.limits) == 0:
		return nil
	}
	for name, cost := range opts.costs {
		if r, err := s.rule(name); err != nil {
			return fmt.Errorf("%w (in WithCost)", err)
		} else if cost < 0 && !r.Shadow {
			return negativeCost(r, cost)
		}
	}
	for name := range opts.limits {
		if _, err := s.rule(name); err != nil {
			return fmt.Errorf("%w (in WithLimits)", err)
		}
	}
	return nil
}

func negativeCost(r *rule, cost int) error {
	return invalidCall("WithCost: the cost for rule %q is %d: use 0 or more", r.Name, cost)
}
