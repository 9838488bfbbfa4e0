// Replicas runs three replicas against a local API that has a rate limit and
// does not say what it is. They call it first with no limiter, and then with a
// rule that names only the host. It takes about ten seconds.
//
// What the replicas learn is shared through the Redis at REDIS_URL or, if that
// is not set, through an embedded miniredis.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/httpquota/httpquota"
)

const (
	replicas = 3
	workers  = 4 // in each replica
	period   = 2 * time.Second
)

func main() {
	if err := run(os.Stdout, os.Getenv("REDIS_URL"), period); err != nil {
		log.Fatal(err)
	}
}

func run(out io.Writer, redisURL string, period time.Duration) error {
	where := "the Redis at REDIS_URL"
	if redisURL == "" {
		embedded, err := miniredis.Run()
		if err != nil {
			return err
		}
		defer embedded.Close()
		embedded.ClockTTL(true) // or its keys would never expire
		redisURL, where = "redis://"+embedded.Addr(), "embedded miniredis"
	}
	options, err := redis.ParseURL(redisURL)
	if err != nil { // its text may quote the URL, password and all
		return errors.New("REDIS_URL is not valid: write it as redis://[user:password@]host:port[/db]")
	}
	rdb := redis.NewClient(options)
	defer rdb.Close()

	api := httptest.NewServer(newAPI())
	defer api.Close()

	fmt.Fprintf(out, "The API accepts %d requests a second, and answers the rest with a bare 429.\n", quota)
	fmt.Fprintf(out, "%d replicas call it as fast as they can, and share through %s.\n\n", replicas, where)
	return compare(out, rdb, api.URL, period)
}

// compare prints what the API answers in one period with no limiter, and in four with httpquota.
func compare(out io.Writer, rdb redis.UniversalClient, apiURL string, period time.Duration) error {
	fmt.Fprintf(out, row, "", "seconds", "accepted", "429s")

	var clients []*http.Client
	for range replicas {
		clients = append(clients, new(http.Client))
	}
	if err := load(out, "no limiter", clients, apiURL, 1, period); err != nil {
		return err
	}

	cfg := httpquota.Config{
		Mode:         httpquota.Wait,
		Rules:        []httpquota.Rule{{Name: "api", Match: []string{apiURL}}}, // no limits
		Namespace:    "httpquota-example-" + rand.Text(),                       // every run starts with nothing learned
		StoreTimeout: 5 * time.Second,                                          // miniredis is slow on a busy machine
	}
	for i := range clients {
		lim, err := httpquota.New(httpquota.NewRedisStore(rdb), cfg)
		if err != nil {
			return err
		}
		defer lim.Close()
		clients[i] = lim.Client(nil)
	}
	return load(out, "httpquota", clients, apiURL, 4, period)
}

const row = "%-10s %8v %9v %6v\n"

// load keeps every client's workers busy, and prints a row for each period.
func load(out io.Writer, name string, clients []*http.Client, apiURL string, periods int, period time.Duration) error {
	url := apiURL + "?account=" + rand.Text() // every load starts with a whole quota
	ctx, stop := context.WithCancel(context.Background())
	var t tally
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	for _, client := range clients {
		for range workers {
			wg.Go(func() {
				for ok := true; ok && ctx.Err() == nil; {
					ok = t.add(get(ctx, client, url))
				}
			})
		}
	}

	for i := range periods {
		time.Sleep(period)
		accepted, throttled, err := t.take()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		fmt.Fprintf(out, row, name, fmt.Sprintf("%g-%g", float64(i)*period.Seconds(), float64(i+1)*period.Seconds()), accepted, throttled)
	}
	return nil
}

func get(ctx context.Context, client *http.Client, url string) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	return resp.StatusCode, resp.Body.Close()
}

// A tally counts how requests end.
type tally struct {
	mu                  sync.Mutex
	accepted, throttled int
	err                 error
}

// add reports whether the request was answered.
func (t *tally) add(status int, err error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err != nil:
		t.err = err
	case status == http.StatusTooManyRequests:
		t.throttled++
	default:
		t.accepted++
	}
	return err == nil
}

// take returns the counts, and starts them again.
func (t *tally) take() (accepted, throttled int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	accepted, throttled, t.accepted, t.throttled = t.accepted, t.throttled, 0, 0
	return accepted, throttled, t.err
}
