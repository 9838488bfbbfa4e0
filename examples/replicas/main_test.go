package main

import (
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/alicebob/miniredis/v2"

	"github.com/httpquota/httpquota/examples/internal/providertest"
	"github.com/httpquota/httpquota/internal/redistest"
)

type counts struct{ accepted, throttled int }

// rows reads the table: one period with no limiter, and four with httpquota.
func rows(t *testing.T, out string) (unlimited counts, limited []counts) {
	t.Helper()
	var all []counts
	for _, cells := range regexp.MustCompile(`(?m) (\d+) +(\d+)$`).FindAllStringSubmatch(out, -1) {
		var c counts
		c.accepted, _ = strconv.Atoi(cells[1])
		c.throttled, _ = strconv.Atoi(cells[2])
		all = append(all, c)
	}
	if len(all) != 5 {
		t.Fatalf("want a table of five rows, got:\n%s", out)
	}
	return all[0], all[1:]
}

func sum(rows []counts) (total counts) {
	for _, c := range rows {
		total.accepted, total.throttled = total.accepted+c.accepted, total.throttled+c.throttled
	}
	return total
}

func TestReplicasLearnThePace(t *testing.T) {
	redistest.SimulateMini(t, func(t *testing.T, r *redistest.Redis) {
		var out strings.Builder
		if err := compare(&out, r.Client(), providertest.Serve(t, newAPI()), period); err != nil {
			t.Fatal(err)
		}
		time.Sleep(latency) // for the API to answer the requests that were cancelled
		t.Logf("\n%s", &out)

		unlimited, limited := rows(t, out.String())
		if unlimited.throttled < 5*unlimited.accepted {
			t.Error("with no limiter, want five 429s for each accepted request")
		}
		if all := sum(limited); all.throttled > 2*replicas*workers+5 {
			t.Errorf("learning cost %d 429s, want little more than two for each worker", all.throttled)
		}
		if late := sum(limited[2:]); late.accepted < quota*4*3/4 || late.throttled > 5 {
			t.Errorf("the last 4 s had %+v, want three quarters of the quota and at most five 429s", late)
		}
	})
}

func TestRunsOnTheRealClock(t *testing.T) {
	server := miniredis.RunT(t)
	for name, url := range map[string]string{"embedded": "", "REDIS_URL": "redis://" + server.Addr()} {
		t.Run(name, func(t *testing.T) {
			var out strings.Builder
			if err := run(&out, url, 500*time.Millisecond); err != nil {
				t.Fatal(err)
			}
			if _, limited := rows(t, out.String()); sum(limited).accepted == 0 {
				t.Errorf("want some requests accepted, got:\n%s", &out)
			}
		})
	}
	if len(server.Keys()) == 0 {
		t.Error("nothing was stored in the Redis at REDIS_URL")
	}
}

func TestBadRedisURLIsNamedButNotQuoted(t *testing.T) {
	err := run(new(strings.Builder), "redis://user:secret@localhost:port", period)
	if err == nil || !strings.Contains(err.Error(), "REDIS_URL") || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v", err)
	}
}
