package integration

import (
	"context"
	"errors"
	"flag"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/internal/redistest"
)

var (
	soakFaults = flag.Int("faults", 0, "how many faults TestRandomFaults injects under default settings, on a quiet machine")
	soakSeed   = flag.Uint64("seed", 1, "the seed of TestRandomFaults")
)

const (
	briefSoak = 45                     // faults, without the flag
	faultGap  = 125 * time.Millisecond // between two faults, on average
)

// The provider's quotas.
const (
	soakWindow = 50 // in a rolling second, or in fixedSpan
	fixedSpan  = 2 * time.Second
	soakRate   = 40
	soakBurst  = 15
	soakSlots  = 6

	mostTrials = 5 // 429s in 100 calls, on a limit that is learned
)

// TestRandomFaults has four replicas saturate five kinds of limit and two learned
// ones, while their links to Redis fail and Redis loses data. It judges them by what
// arrives. The seed fixes the faults, though not how they fall among the calls.
func TestRandomFaults(t *testing.T) {
	t.Parallel()
	if *soakFaults > 0 {
		wantNoOverspend(t, soak(t, *soakFaults, 0), "/sliding", "/fixed", "/bucket", "/budget", "/slow", "/counted", "/bare")
		return
	}
	// Beside other tests, a request may be held up on its way for longer than the
	// default margin. The limits that do not depend on time still hold.
	t.Run("wide margin", func(t *testing.T) {
		t.Parallel()
		wantNoOverspend(t, soak(t, briefSoak, time.Second), "/sliding", "/fixed", "/bucket", "/budget", "/slow")
	})
	t.Run("default settings", func(t *testing.T) {
		t.Parallel()
		wantNoOverspend(t, soak(t, briefSoak, 0), "/budget", "/slow")
	})
}

func wantNoOverspend(t *testing.T, over map[string]int, paths ...string) {
	for _, path := range paths {
		if over[path] > 0 {
			t.Errorf("%s: %d calls over the quota", path, over[path])
		}
	}
}

// soak returns, for each path, by how many calls its quota was passed at worst. For a
// learned limit, which is found by trial, that is the 429s beyond mostTrials in 100 calls.
func soak(t *testing.T, faults int, margin time.Duration) map[string]int {
	server, p, strict := redistest.Start(t), newProvider(t), newStrictProvider(t)
	total := 2 * faults // about what the callers can spend in half the run
	quotas := []struct {
		path      string
		limit     httpquota.Limit
		overshoot func([]time.Time) (worst int, calls []time.Time)
	}{
		{"/sliding", httpquota.SlidingWindow(soakWindow, time.Second), overRolling},
		{"/fixed", httpquota.FixedWindow(soakWindow, fixedSpan), overFixed},
		{"/bucket", httpquota.TokenBucket(soakRate, time.Second, soakBurst), overBucket},
		{"/budget", budget(total), func(log []time.Time) (int, []time.Time) { return len(log) - total, log[min(total, len(log)):] }},
		{"/slow", httpquota.Concurrency(soakSlots), nil},
	}
	var cfg httpquota.Config
	for _, q := range quotas {
		cfg.Rules = append(cfg.Rules, httpquota.Rule{
			Name: q.path, Match: []string{"*" + q.path}, Limits: []httpquota.Limit{q.limit}, Margin: margin,
		})
	}
	learned := []string{"/counted", "/bare"}
	for _, path := range learned {
		cfg.Rules = append(cfg.Rules, httpquota.Rule{Name: path, Match: []string{"*" + path}})
	}

	members := make([]*member, 4)
	for i := range members {
		members[i] = newMember(t, server.Addr, cfg)
	}
	waiting := httpquota.WithMaxWait(httpquota.WithMode(context.Background(), httpquota.Wait), 2*time.Second)
	callers, spenders := newLoad(t, 25*time.Millisecond), newLoad(t, 100*time.Millisecond)
	// Just after a loss, a replica may spend the end of a budget that only another has seen
	// spent. So the last calls are held back, and made between two losses.
	var mayRunOut atomic.Bool
	for _, m := range members {
		for _, q := range quotas {
			if q.path == "/budget" {
				spenders.add(1, func() error {
					if !mayRunOut.Load() && len(p.arrivals(q.path)) >= total-2*len(members) {
						return nil
					}
					return m.get(context.Background(), p.URL+q.path)
				})
				continue
			}
			callers.add(1, func() error { return m.get(context.Background(), p.URL+q.path) })
			callers.add(3, func() error { return m.get(waiting, p.URL+q.path) })
		}
		for _, path := range learned {
			callers.add(2, func() error {
				if err := m.get(waiting, strict.URL+path); !errors.Is(err, errThrottled) {
					return err
				}
				return nil // the provider counts it
			})
		}
	}

	chaos := &chaos{
		t: t, Rand: rand.New(rand.NewPCG(*soakSeed, 0)), server: server, admin: server.Client(), members: members, faults: make(map[string]int),
	}
	go chaos.watchForStalls()
	const stages = 5
	for stage, start := 1, time.Now(); stage <= stages; stage++ {
		for chaos.count < faults*stage/stages {
			chaos.inject()
		}
		t.Logf("after %d faults in %v: %d KiB of heap besides the arrival log, %d goroutines",
			chaos.count, time.Since(start).Round(time.Second), (liveHeap()-p.logSize())>>10, runtime.NumGoroutine())
		if stage == 3 {
			chaos.settle()
			mayRunOut.Store(true)
			eventually(t, "the budget to run out", func() bool { return spenders.seen().refused > 0 })
			chaos.settle()
		}
	}

	for _, m := range members {
		m.link.set(fault{})
	}
	for _, m := range members {
		eventually(t, "a replica to recover", func() bool { return m.get(waiting, p.URL+"/sliding") == nil })
	}
	spenders.stop()
	seen := callers.stop()
	t.Logf("seed %d; calls: %v; faults: %v", *soakSeed, seen, chaos.faults)
	if seen.unavailable == 0 || seen.refused == 0 {
		t.Error("the callers did not meet both outages and spent quotas")
	}

	p.Close() // and so has no call in flight
	over := make(map[string]int)
	for _, q := range quotas {
		log := p.arrivals(q.path)
		if len(log) == 0 {
			t.Errorf("%s: nothing arrived", q.path)
		}
		if q.overshoot == nil {
			over[q.path] = p.mostSlow - soakSlots
			t.Logf("%v: %d arrived, at most %d at once", q.limit, len(log), p.mostSlow)
			continue
		}
		worst, calls := q.overshoot(log)
		over[q.path] = worst
		t.Logf("%v: %d arrived, %d of them over the quota, at worst by %d", q.limit, len(log), len(calls), max(worst, 0))
		for _, at := range slices.CompactFunc(calls, func(a, b time.Time) bool { return a.Sub(b).Abs() < time.Second }) {
			t.Logf("  over the quota after: %s", chaos.before(at))
		}
	}
	for _, path := range learned {
		accepted, refused := strict.tally(path)
		if accepted == 0 {
			t.Errorf("%s: nothing arrived", path)
		}
		over[path] = refused - (accepted+refused)*mostTrials/100
		t.Logf("%s, learned: %d accepted, %d answered with 429", path, accepted, refused)
	}
	return over
}

// A member is a replica, with its own link to Redis, that is replaced when it is killed.
type member struct {
	t       *testing.T
	target  string
	cfg     httpquota.Config
	link    *relay
	replica atomic.Pointer[replica]
}

func newMember(t *testing.T, target string, cfg httpquota.Config) *member {
	m := &member{t: t, target: target, cfg: cfg}
	m.start()
	t.Cleanup(m.kill)
	return m
}

func (m *member) start() {
	m.link = openRelay(m.t, m.target)
	r, err := openReplica(connect(m.link.addr), m.cfg)
	must(m.t, err)
	m.replica.Store(r)
}

// kill is a crash as Redis sees one: the link goes first, so nothing is released.
func (m *member) kill() {
	m.link.set(fault{dropRequests: true})
	m.link.cut()
	r := m.replica.Load()
	r.redis.Close()
	r.close()
	m.link.close()
}

// get takes a call that died with its replica for one that met an outage.
func (m *member) get(ctx context.Context, url string) error {
	r := m.replica.Load()
	err := r.get(ctx, url)
	if errors.Is(err, httpquota.ErrClosed) {
		return httpquota.ErrStoreUnavailable
	}
	if r != m.replica.Load() {
		r.http.CloseIdleConnections()
	}
	return err
}

func (p *provider) logSize() (bytes uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, times := range p.log {
		bytes += uint64(cap(times)) * uint64(reflect.TypeFor[time.Time]().Size())
	}
	return bytes
}

func liveHeap() uint64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// The judges replay a log as a provider that refuses nothing. They return the
// most by which its count passed the quota, and the calls that found it full.

func overRolling(log []time.Time) (worst int, calls []time.Time) {
	first := 0
	return replay(log, func(i int) int {
		for log[i].Sub(log[first]) >= time.Second {
			first++
		}
		return i - first + 1 - soakWindow
	})
}

func overFixed(log []time.Time) (worst int, calls []time.Time) {
	first := 0
	return replay(log, func(i int) int {
		if log[i].Sub(log[first]) >= fixedSpan {
			first = i
		}
		return i - first + 1 - soakWindow
	})
}

func overBucket(log []time.Time) (worst int, calls []time.Time) {
	level := 0.0
	return replay(log, func(i int) int {
		level = max(level-soakRate*log[i].Sub(log[max(i-1, 0)]).Seconds(), 0) + 1
		return int(math.Ceil(level - soakBurst))
	})
}

func replay(log []time.Time, excess func(i int) int) (worst int, calls []time.Time) {
	for i := range log {
		if over := excess(i); over > 0 {
			worst, calls = max(worst, over), append(calls, log[i])
		}
	}
	return worst, calls
}
