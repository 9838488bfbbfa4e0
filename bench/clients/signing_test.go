package clients

import (
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/httpquota/httpquota"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

// A signer stands for any transport whose signature covers the time.
type signer struct{ base http.RoundTripper }

func (s signer) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.Header.Set("Signed-At", time.Now().Format(time.RFC3339Nano))
	return s.base.RoundTrip(req)
}

// checkSignature is a provider that accepts a signature for five seconds.
func checkSignature(req *http.Request) (*http.Response, error) {
	signedAt, err := time.Parse(time.RFC3339Nano, req.Header.Get("Signed-At"))
	if err != nil || time.Since(signedAt) > 5*time.Second {
		return &http.Response{StatusCode: http.StatusUnauthorized, Body: http.NoBody}, nil //nolint:nilerr // the provider's answer is not an error
	}
	return &http.Response{StatusCode: http.StatusOK, Body: http.NoBody}, nil
}

func TestSignatureExpiresUnlessItIsMadeAfterTheWait(t *testing.T) {
	base := roundTripper(checkSignature)
	for name, test := range map[string]struct {
		client func(lim *httpquota.Limiter) *http.Client
		want   int
	}{
		"below": {func(lim *httpquota.Limiter) *http.Client {
			client := &http.Client{Transport: lim.Transport(signer{base})}
			return client
		}, http.StatusOK},
		"above": {func(lim *httpquota.Limiter) *http.Client {
			return &http.Client{Transport: signer{lim.Transport(base)}}
		}, http.StatusUnauthorized},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lim := newLimiter(t, httpquota.Rule{
					Name:   "exchange",
					Match:  []string{"api.exchange.test"},
					Per:    []httpquota.Key{httpquota.ByLabel("account")},
					Limits: []httpquota.Limit{httpquota.MinInterval(time.Minute)},
					Mode:   httpquota.Wait,
				})
				ctx := httpquota.WithLabel(t.Context(), "account", "acme")
				for i, want := range []int{http.StatusOK, test.want} { // the second waits a minute
					req, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://api.exchange.test/orders", nil)
					if err != nil {
						t.Fatal(err)
					}
					resp, err := test.client(lim.Limiter).Do(req)
					if err != nil {
						t.Fatal(err)
					}
					if resp.Body.Close(); resp.StatusCode != want {
						t.Errorf("request %d got %d, want %d", i+1, resp.StatusCode, want)
					}
				}
			})
		})
	}
}
