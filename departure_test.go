package httpquota_test

import (
	"net/http"
	"net/http/httptrace"
	"net/url"
	"testing"
	"time"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/internal/redistest"
)

func TestResentHTTP2CallsStayWithinTheLimit(t *testing.T) {
	for _, method := range []string{http.MethodGet, http.MethodPost} {
		onFastStores(t, func(t *testing.T, store backend) {
			p := slowProvider(20 * ms)
			net := serveWith(t, &http.Server{
				Handler:   http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) { _, _ = p.RoundTrip(req) }),
				Protocols: unencryptedHTTP2(), HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 2},
			})
			base := &http.Transport{DialContext: net.transport(0).DialTLSContext, Protocols: unencryptedHTTP2()}
			defer base.CloseIdleConnections()
			limited := rule(httpquota.SlidingWindow(20, time.Second))
			limited.Margin = 0
			r := newReplica(t, store(), waiting(limited), base)
			results := make(chan error)
			for range 60 {
				go func() { results <- r.send(request(t, t.Context(), method+" http://api.test/")) }()
			}
			for range 60 {
				must(t, <-results)
			}
			equal(t, "arrivals", p.count(), 60)
			between(t, "busiest second", p.busiest(time.Second), 1, 20)
		})
	}
}

func unencryptedHTTP2() *http.Protocols {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	return &protocols
}

// The base calls the hooks as net/http does for a request that it resends after a back-off.
func TestResentCallWaitsIfItsRoomHasGone(t *testing.T) {
	for backoff, gap := range map[time.Duration]time.Duration{100 * ms: time.Second, 1200 * ms: time.Second, 2500 * ms: 1500 * ms} {
		onEveryStore(t, func(t *testing.T, store backend) {
			var p provider
			resending := roundTripper(func(req *http.Request) (*http.Response, error) {
				trace := httptrace.ContextClientTrace(req.Context())
				for _, wait := range []time.Duration{backoff, 0} {
					trace.GotConn(httptrace.GotConnInfo{})
					trace.WroteHeaders()
					time.Sleep(wait)
				}
				return p.RoundTrip(req)
			})
			resent := newReplica(t, store(), failFast(rule(httpquota.MinInterval(time.Second))), resending).start(t.Context(), api)
			newReplica(t, store(), waiting(rule(httpquota.MinInterval(time.Second))), &p).mustGet(t, t.Context())
			must(t, <-resent)
			at := p.arrivals()
			equal(t, "gap after a back-off of "+backoff.String(), at[1].Sub(at[0]), gap)
		})
	}
}

func TestSlowProxyFunctionDoesNotBunchCalls(t *testing.T) {
	onFastStores(t, func(t *testing.T, store backend) {
		var p provider
		base := serve(t, func(_ http.ResponseWriter, req *http.Request) { _, _ = p.RoundTrip(req) }).transport(0)
		base.Proxy = func(req *http.Request) (*url.URL, error) {
			if req.URL.Path == "/slow" {
				time.Sleep(1500 * ms)
			}
			return nil, nil
		}
		r := newReplica(t, store(), waiting(rule(httpquota.MinInterval(time.Second))), base)
		slow := r.start(t.Context(), api+"slow")
		r.mustGet(t, t.Context())
		must(t, <-slow)
		at := p.arrivals()
		equal(t, "gap at the provider", at[1].Sub(at[0]), time.Second)
	})
}

func TestResentCallSkipsAShadowRuleWhoseBucketCannotBeRead(t *testing.T) {
	redistest.SimulateMini(t, func(t *testing.T, server *redistest.Redis) {
		var p provider
		resending := roundTripper(func(req *http.Request) (*http.Response, error) {
			trace := httptrace.ContextClientTrace(req.Context())
			trace.WroteHeaders()
			time.Sleep(2 * time.Second)
			trace.GotConn(httptrace.GotConnInfo{})
			return p.RoundTrip(req)
		})
		client, shadow := server.Client(), tenantRule(httpquota.MinInterval(time.Second))
		shadow.Shadow = true
		r := newReplica(t, httpquota.NewRedisStore(client), failFast(rule(httpquota.MinInterval(time.Second)), shadow), resending)
		resent := r.start(t.Context(), api)
		must(t, client.Set(t.Context(), r.bucketKey(t, "tenant"), "hello", 0).Err())
		must(t, <-resent)
		wantRefusal(t, r.get(t.Context(), api), "api", httpquota.ReasonSpent, time.Second)
	})
}
