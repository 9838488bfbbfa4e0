package httpquota

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/httpquota/httpquota/internal/body"
	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/line"
	"github.com/httpquota/httpquota/internal/outage"
	"github.com/httpquota/httpquota/internal/store"
)

// A subject is what a caller wants admitted. One field is set.
type subject struct {
	req    *http.Request
	names  []string // the rules given to Acquire
	resend *call    // that net/http is about to send again
}

// An admission takes one call from its first try to its grant or refusal.
// Fail-fast is a wait of zero, so every call takes this one path.
type admission struct {
	limiter *Limiter
	ctx     context.Context
	opts    *options
	subject
	body body.Request // of req, if a rule has used it up

	*call            // under the present rules
	checked bool     // its options have been found valid
	skip    []string // shadow rules whose buckets cannot be read

	start   time.Time // zero until the call is known to be able to wait
	arrival uint64
	waiter  *line.Waiter // its place in a line
	waitsOn *rule        // the rule that it first waited for

	recalled bool // it was refused without asking the store
}

// errReplan says that the call must be matched again.
var errReplan = errors.New("the call's rules have changed")

// admit returns the call and its grant, or no call if no rule applies.
func (l *Limiter) admit(ctx context.Context, sub subject) (*call, engine.Grant, error) {
	a := l.admission(ctx, sub)
	return a.run()
}

func (l *Limiter) admission(ctx context.Context, sub subject) admission {
	return admission{limiter: l, ctx: ctx, opts: optionsFrom(ctx), subject: sub}
}

func (a *admission) run() (c *call, grant engine.Grant, err error) {
	defer func() { a.end(err) }()
	for {
		if a.call, err = a.plan(); a.call == nil {
			return nil, grant, err
		}
		switch grant, err = a.attempt(); {
		case err == nil:
			return a.call, grant, nil
		case err != errReplan: //nolint:errorlint // it is never wrapped
			return nil, grant, err
		}
	}
}

func (a *admission) attempt() (engine.Grant, error) {
	if err := a.check(); err != nil {
		return engine.Grant{}, err
	}
	if a.keepPlace() {
		return a.wait()
	}
	if a.start.IsZero() && a.patientRules() > 0 {
		a.start, a.arrival = time.Now(), a.limiter.arrivals.Add(1)
	}

	obstacles := slices.Grow(make([]engine.Obstacle, 0, 4), len(a.claims))[:len(a.claims)]
	grant, err := a.try(obstacles)
	if err != nil {
		_, passing := errors.AsType[*outage.Error](err)
		if passing && a.patientRules() == len(a.claims) && a.join(a.firstEnforced()) {
			return a.wait()
		}
		return grant, a.fail(err)
	}
	if grant.Decision != nil && grant.Admitted() {
		return grant, nil
	}

	waiting := a.lineCall(make([]line.Terms, 0, 4))
	block := waiting.Judge(obstacles)
	if block.Fate == line.Waits {
		if a.join(block.Charge) {
			return a.wait()
		}
		block.Fate = line.FindsLineFull
	}
	block.Fallback = grant.Decision != nil && grant.Fallback
	return grant, a.refuse(block)
}

// check reports what rules a call out before the store is asked.
func (a *admission) check() error {
	if a.limiter.closed.Load() {
		return ErrClosed
	}
	for i, cl := range a.claims {
		if cost := a.take.Charges[i].Cost; !cl.Shadow {
			if err := cl.neverFits(cost); err != nil {
				a.limiter.report.refused(a.ctx, cl.rule, Event{Cost: int(cost), Err: err})
				return err
			}
		}
	}
	return a.ctx.Err()
}

// try asks for the call, unless others wait before it. If the call is not
// admitted, try fills in what is in its way.
func (a *admission) try(obstacles []engine.Obstacle) (grant engine.Grant, err error) {
	l, op := a.limiter, &a.take
	var ahead []engine.Obstacle
	if !l.lines.Empty() {
		waiting := a.lineCall(make([]line.Terms, 0, 4))
		if behind, err := l.lines.Ahead(&waiting, obstacles); err != nil {
			return grant, err
		} else if behind {
			if len(obstacles) == 1 || !slices.ContainsFunc(waiting.Terms, line.Terms.Bounded) {
				return grant, nil
			}
			// It cannot go, but another of its rules may have it refused now.
			ahead, op = slices.Clone(obstacles), &engine.Take{Charges: op.Charges, Priority: op.Priority}
		}
	}
	if a.recalled = l.guard.Memory.Refuses(op, obstacles); !a.recalled {
		if grant, err = l.guard.Take(a.ctx, op); err != nil || grant.Admitted() {
			return grant, err
		}
		grant.Obstacles(obstacles[:0])
	}
	for i, o := range ahead {
		if o.Cause != engine.None && (obstacles[i].Cause == engine.None || o.Due > obstacles[i].Due) {
			obstacles[i] = o
		}
	}
	return grant, nil
}

// join puts the call in the line of its i'th bucket, unless too many wait.
func (a *admission) join(i int) bool {
	if a.waiter = a.limiter.lines.Join(a.lineCall(nil), i, a.set.MaxWaiters); a.waiter == nil {
		return false
	}
	if a.waitsOn == nil {
		a.waitsOn = a.claims[i].rule
		a.limiter.report.emit(a.ctx, Event{Kind: EventWaitStarted, Rule: a.waitsOn.Name})
	}
	return true
}

// wait stands in line.
func (a *admission) wait() (engine.Grant, error) {
	switch out := a.waiter.Wait(a.ctx); {
	case out.Outdated:
		return out.Grant, errReplan
	case out.Grant.Decision != nil:
		a.waiter = nil
		return out.Grant, nil
	case out.Err != nil:
		return out.Grant, a.fail(out.Err)
	case a.pastDeadline():
		return out.Grant, context.DeadlineExceeded
	default:
		return out.Grant, a.refuse(*out.Refused)
	}
}

// keepPlace reports whether the call waited under older rules, and still belongs in that line.
func (a *admission) keepPlace() bool {
	if a.waiter != nil && !a.waiter.Replace(a.lineCall(nil)) {
		a.waiter.Leave()
		a.waiter = nil
	}
	return a.waiter != nil
}

func (a *admission) refuse(b line.Block) error {
	cl := a.claims[b.Charge]
	err := cl.refusal(b)
	a.limiter.report.refused(a.ctx, cl.rule, Event{Cost: int(a.take.Charges[b.Charge].Cost), Err: err, Fallback: b.Fallback})
	return err
}

// fail returns the error for a call that the store did not decide.
func (a *admission) fail(cause error) error {
	if errors.Is(a.ctx.Err(), context.Canceled) {
		return a.ctx.Err()
	}
	if foreign, ok := errors.AsType[*store.ForeignError](cause); ok {
		if i := slices.IndexFunc(a.take.Charges, foreign.Concerns); i >= 0 && a.claims[i].Shadow {
			a.limiter.report.skipped(a.ctx, a.claims[i].rule, cause)
			a.skip, a.waiter = append(a.skip, a.claims[i].Name), nil
			return errReplan
		}
	}
	err := storeFailure(a.ctx, cause)
	if failure, ok := errors.AsType[*storeError](err); ok {
		_, passing := errors.AsType[*outage.Error](cause)
		i := a.firstEnforced()
		failure.timedOut = a.pastDeadline()
		a.limiter.report.refused(a.ctx, a.claims[i].rule, Event{
			Cost: int(a.take.Charges[i].Cost), Err: err, Fallback: passing && !errors.Is(cause, store.ErrBacklog),
		})
	}
	return err
}

func (a *admission) firstEnforced() int {
	return max(slices.IndexFunc(a.claims, func(cl claim) bool { return !cl.Shadow }), 0)
}

// end runs however the admission ends, a panic in a key function included.
func (a *admission) end(err error) {
	if a.waiter != nil {
		a.waiter.Leave()
	}
	if a.waitsOn != nil {
		a.limiter.report.emit(a.ctx, Event{Kind: EventWaitEnded, Rule: a.waitsOn.Name, Duration: time.Since(a.start), Err: err})
	} else if a.recalled && len(a.skip) == 0 {
		spareCalls.Put(a.call)
	}
}
