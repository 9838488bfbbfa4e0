package httpquota

import (
	"context"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/flight"
	"github.com/httpquota/httpquota/internal/line"
)

// A Permit is work that [Limiter.Acquire] has admitted. Release it when the work is done.
type Permit struct {
	limiter *Limiter
	call    *call // nil if no rule applied
	flight  *flight.Flight
}

// Acquire admits work that is not HTTP, such as a gRPC call, under the named
// rules: all of them or none. It fails or waits just as a request would, and
// takes the same options from ctx. Start the work at once, and call Release
// when it is done.
//
// It is an error to name an unknown rule, or one with a key other than [ByLabel].
func (l *Limiter) Acquire(ctx context.Context, rules ...string) (*Permit, error) {
	c, grant, err := l.admit(ctx, subject{names: rules})
	if err != nil {
		return nil, err
	}
	p := &Permit{limiter: l, call: c}
	if c != nil {
		p.flight = new(flight.Flight)
		p.start(ctx, grant)
	}
	return p, nil
}

// Release frees the work's [Concurrency] slots, which outlast Acquire's
// context. It gives back no other quota. It is safe to repeat, and on a nil Permit.
func (p *Permit) Release() {
	if p == nil || p.call == nil {
		return
	}
	if freed := p.flight.Release(); len(freed) > 0 {
		p.limiter.lines.Freed(p.call.take.Charges, freed)
	}
}

// start begins the call's flight, and tells its meter and those who watch the Limiter.
func (p *Permit) start(ctx context.Context, grant engine.Grant) {
	c, report := p.call, &p.limiter.report
	p.flight.Start(p.limiter.keeper, grant)
	if c.meter != nil {
		c.meter.track(p)
	}
	for i, cl := range c.claims {
		e := Event{Kind: EventAdmitted, Rule: cl.Name, Cost: int(c.take.Charges[i].Cost), Fallback: grant.Fallback}
		o := &grant.Standings[i].Obstacle
		if grant.Charged(i) || !cl.Shadow || o.Cause == engine.None {
			report.emit(ctx, e)
			continue
		}
		if e.Err = cl.neverFits(c.take.Charges[i].Cost); e.Err == nil {
			e.Err = cl.refusal(line.Block{Cause: o.Cause, Limit: o.Limit, Due: o.Due.Duration()})
		}
		report.refused(ctx, cl.rule, e)
	}
}

// settle sets the call's cost under its i'th rule, and waits for the store.
func (p *Permit) settle(i int, cost int64) error {
	changed, err := p.flight.Settle(i, cost)
	if !changed {
		return nil
	}
	p.limiter.lines.Nudge(p.call.take.Charges[i].ID)
	if p.limiter.closed.Load() {
		return ErrClosed
	}
	return storeFailure(context.Background(), err)
}

// settleLater is settle without the wait.
func (p *Permit) settleLater(i int, cost int64) {
	if p.flight.PostSettlement(i, cost) {
		p.limiter.lines.Nudge(p.call.take.Charges[i].ID)
	}
}
