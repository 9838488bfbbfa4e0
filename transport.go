package httpquota

import (
	"context"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"github.com/httpquota/httpquota/internal/body"
	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/flight"
)

var (
	errNoURL     = invalidCall("the request has no URL")
	errOwnBase   = invalidCall("this Transport is http.DefaultTransport and so its own base: pass the base to Limiter.Transport")
	errNoLimiter = invalidCall("this Transport has no Limiter: make it with Limiter.Transport")
)

// A Transport is an [http.RoundTripper] that sends a request once its
// [Limiter] admits it. Put it below whatever retries or adds credentials, so
// that it sees every attempt with its final headers. A transport that adds a
// short-lived signature goes below it, as its base, to run after any wait.
//
// It counts each redirect hop. It never changes a request or a response's
// status, headers or content, and never resends. If net/http resends a request
// whose charge may have expired, that waits up to a minute for room, in any mode.
type Transport struct {
	limiter *Limiter
	base    http.RoundTripper

	baseTraces *atomic.Bool // the base has been seen to call the hooks of httptrace
}

// Transport returns a Transport that sends through base. A nil base is
// whatever [http.DefaultTransport] is at the time of each call. A base that is
// already a Transport of l is returned as it is, so that no call counts twice.
func (l *Limiter) Transport(base http.RoundTripper) *Transport {
	if t, ok := base.(*Transport); ok && t.limiter == l {
		return t
	}
	return &Transport{limiter: l, base: base, baseTraces: new(atomic.Bool)}
}

// Client returns a copy of c, which may be nil, whose calls are limited. Time
// spent waiting for quota counts against its Timeout.
func (l *Limiter) Client(c *http.Client) *http.Client {
	var limited http.Client
	if c != nil {
		limited = *c
	}
	limited.Transport = l.Transport(limited.Transport)
	return &limited
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	base := t.next()
	out, c, grant, err := t.admit(req, base)
	switch {
	case err != nil:
		return nil, err
	case c == nil:
		return base.RoundTrip(out)
	}
	return t.send(base, req, out, c, grant)
}

// CloseIdleConnections passes the call on to the base transport, if it has that method.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.next().(interface{ CloseIdleConnections() }); ok && !t.is(base) {
		base.CloseIdleConnections()
	}
}

func (t *Transport) next() http.RoundTripper {
	if t.base == nil {
		return http.DefaultTransport
	}
	return t.base
}

func (t *Transport) is(other any) bool { return other == any(t) }

// admit returns the request to send, which is a copy if a rule has used up the
// body of req. It closes that body unless the request is to be sent.
func (t *Transport) admit(req *http.Request, base http.RoundTripper) (out *http.Request, c *call, grant engine.Grant, err error) {
	sending := false
	defer func() {
		if !sending && req.Body != nil {
			req.Body.Close()
		}
	}()
	switch {
	case t.limiter == nil:
		return nil, nil, grant, errNoLimiter
	case t.is(base):
		return nil, nil, grant, errOwnBase
	case req.URL == nil:
		return nil, nil, grant, errNoURL
	}
	a := t.limiter.admission(req.Context(), subject{req: req})
	c, grant, err = a.run()
	sending = err == nil
	return withBody(req, a.body.Replay()), c, grant, err
}

// A trip is an admitted request.
type trip struct {
	Permit
	flight flight.Flight
	trace  httptrace.ClientTrace
}

func (t *Transport) send(base http.RoundTripper, req, out *http.Request, c *call, grant engine.Grant) (*http.Response, error) {
	trip := &trip{Permit: Permit{limiter: t.limiter, call: c}}
	trip.Permit.flight = &trip.flight
	bodyHoldsSlots := false
	defer func() { // also if the base or the rule's Feedback panics
		trip.flight.Landed()
		if !bodyHoldsSlots {
			trip.Release()
		}
	}()
	trip.start(req.Context(), grant)

	traced := t.traced(base, out, trip)
	resp, err := base.RoundTrip(traced)
	trip.flight.Landed()
	if err != nil || resp == nil {
		trip.lost(req.Context())
		return resp, err
	}
	if resp.Request == traced {
		resp.Request = req
	}
	trip.observe(req, resp)
	trip.watchUsage(req.Context(), resp)

	if trip.flight.HoldsSlots() && resp.Body != nil && resp.Body != http.NoBody {
		resp.Body, bodyHoldsSlots = body.OnEnd(req.Context(), resp.Body, trip.Release), true
	}
	return resp, nil
}

// traced returns req with hooks that see when it really leaves.
func (t *Transport) traced(base http.RoundTripper, req *http.Request, trip *trip) *http.Request {
	f, ctx := &trip.flight, req.Context()
	if !f.Depart() {
		return req
	}
	// A base that never calls the hooks would seem to hold a request until its reply.
	if _, standard := base.(*http.Transport); standard || t.baseTraces.Load() {
		f.Waiting()
	} else {
		trip.trace.GetConn = func(string) {
			t.baseTraces.Store(true)
			f.Waiting()
		}
	}
	trip.trace.GotConn = func(httptrace.GotConnInfo) { f.Connected(func() bool { return trip.readmit(ctx) }) }
	trip.trace.WroteHeaders = f.Left
	return req.WithContext(httptrace.WithClientTrace(ctx, &trip.trace))
}

// readmit waits for room for a request that net/http is sending again. A hook
// cannot refuse a request, so even a fail-fast one waits, though not for long.
func (t *trip) readmit(ctx context.Context) bool {
	ctx = WithMaxWait(WithMode(ctx, Wait), time.Minute)
	_, _, err := t.limiter.admit(ctx, subject{resend: t.call})
	return err == nil
}
