package httpquota

import (
	"context"
	"sync"
)

// A Meter settles the true cost of a call that was admitted on an estimate,
// such as the tokens of an LLM call. It needs no access to the response, so it
// works through any SDK that takes a context. Use one Meter for each call.
type Meter struct {
	mu   sync.Mutex
	set  *ruleset           // of the last call
	last map[string]metered // by rule
}

// metered is the last call that a rule admitted under a Meter.
type metered struct {
	permit *Permit
	index  int // of the rule among the call's
}

// WithMeter returns a Meter for the calls made under the returned context.
func WithMeter(ctx context.Context) (context.Context, *Meter) {
	m := new(Meter)
	return with(ctx, func(o *options) { o.meter = m }), m
}

func (m *Meter) track(p *Permit) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.set = p.call.set
	if m.last == nil {
		m.last = make(map[string]metered)
	}
	for i, cl := range p.call.claims {
		m.last[cl.Name] = metered{p, i}
	}
}

// Settle sets the cost of the last call that the named rule admitted to n.
// More than the estimate is charged now, even past the limit. Less is given
// back, unless the call's window has passed. Settling the same figure again
// changes nothing, and neither does settling a call that was never charged.
//
// Some providers, OpenAI among them, keep the estimate. Giving back the
// difference then earns 429s, so only ever settle upwards there.
//
// If the store fails, Settle returns [ErrStoreUnavailable] and the settlement
// is sent when the store returns. If it was already on its way and the outage
// lasts more than ten seconds, it is dropped rather than risk applying it twice.
func (m *Meter) Settle(rule string, n int) error {
	if n < 0 || n > maxN {
		return invalidCall("Settle: the cost is %d: use 0 to %d", n, maxN)
	}
	m.mu.Lock()
	last, set := m.last[rule], m.set
	m.mu.Unlock()
	switch {
	case last.permit != nil:
		return last.permit.settle(last.index, int64(n))
	case set != nil:
		_, err := set.rule(rule)
		return err
	}
	return nil
}
