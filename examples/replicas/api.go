package main

import (
	"net/http"
	"sync"
	"time"
)

const (
	quota   = 50 // requests a second
	burst   = 50
	latency = 20 * time.Millisecond
)

// newAPI stands in for a provider that keeps its rate limit to itself. Each value of
// the query parameter "account" has a token bucket, and no response has a header about it.
func newAPI() http.Handler {
	const gap = time.Second / quota
	var mu sync.Mutex
	fullAt := make(map[string]time.Time)

	allow := func(account string) bool {
		mu.Lock()
		defer mu.Unlock()
		now := time.Now()
		spent := max(fullAt[account].Sub(now), 0) + gap
		if spent > burst*gap {
			return false
		}
		fullAt[account] = now.Add(spent)
		return true
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		allowed := allow(r.URL.Query().Get("account"))
		time.Sleep(latency)
		if !allowed {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	})
}
