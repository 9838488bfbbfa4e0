package integration

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/httpquota/httpquota/internal/redistest"
)

// failoverTime is for how long nothing is written. Sentinel and Cluster take longer.
const failoverTime = 1100 * time.Millisecond

// A chaos injects the faults of a soak.
type chaos struct {
	*rand.Rand
	t       *testing.T
	server  *redistest.Server
	admin   *redis.Client
	members []*member

	count  int
	faults map[string]int

	lost bool // data, since every member last saw every bucket

	mu      sync.Mutex
	history []happening
}

type happening struct {
	at   time.Time
	what string
}

// inject makes one fault, or ends one, and lets some time pass.
func (c *chaos) inject() {
	switch n := c.IntN(100); {
	case n < 5:
		c.loseData()
	case n < 11:
		if c.lost {
			c.settle()
		}
		m := c.members[1+c.IntN(len(c.members)-1)] // one lives throughout, so that a leak would show
		m.kill()
		m.start()
		c.note("kill")
	case n < 65:
		c.breakLink()
	default:
		c.members[c.IntN(len(c.members))].link.set(fault{})
		return
	}
	c.rest()
}

func (c *chaos) note(fault string) {
	c.count++
	c.faults[fault]++
	c.record(fault)
}

func (c *chaos) record(what string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.history = append(c.history, happening{time.Now(), what})
}

// watchForStalls records when the machine holds this process up, as it may a request on its way.
func (c *chaos) watchForStalls() {
	const step = 5 * time.Millisecond
	for c.t.Context().Err() == nil {
		start := time.Now()
		time.Sleep(step)
		if late := time.Since(start) - step; late > 4*step {
			c.record(fmt.Sprint("the machine stalled for ", late.Round(time.Millisecond)))
		}
	}
}

// before describes the three seconds up to a time.
func (c *chaos) before(end time.Time) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var recent []string
	for _, h := range c.history {
		if ago := end.Sub(h.at); ago >= 0 && ago < 3*time.Second {
			recent = append(recent, fmt.Sprintf("%s (%v before)", h.what, ago.Round(time.Millisecond)))
		}
	}
	return strings.Join(recent, ", ")
}

func (c *chaos) rest() { time.Sleep(time.Duration(c.Int64N(int64(2 * faultGap)))) }

// settle lets every member see every bucket. What was spent is promised to stay spent
// only while a replica that saw it lives, and can hand it in before the next loss.
func (c *chaos) settle() {
	for _, m := range c.members {
		m.link.set(fault{})
	}
	for _, m := range append(c.members, c.members...) { // the first round hands in, and the second sees the result
		for _, rule := range m.cfg.Rules {
			eventually(c.t, "a replica to read a bucket", func() bool {
				_, err := m.replica.Load().Status(c.t.Context(), rule.Name)
				return err == nil
			})
		}
	}
	c.lost = false
}

// breakLink does something to one member's link, which lasts until the next thing done to it.
func (c *chaos) breakLink() {
	link, delay := c.members[c.IntN(len(c.members))].link, time.Duration(c.Int64N(int64(700*time.Millisecond)))
	faults := []struct {
		name string
		fault
	}{
		{"late requests", fault{requestDelay: delay}},
		{"slow answers", fault{replyDelay: delay}},
		{"slow answers", fault{replyDelay: delay / 5}},
		{"dropped requests", fault{dropRequests: true}},
		{"dropped replies", fault{dropReplies: true}},
		{"cuts before replies", fault{cutEvery: 1 + c.IntN(6)}},
		{"stall", fault{stall: true}},
	}
	if i := c.IntN(len(faults) + 1); i < len(faults) {
		link.set(faults[i].fault)
		c.note(faults[i].name)
	} else {
		link.cut()
		c.note("cut")
	}
}

// loseData first lets every member see some of what will be lost. One that has seen
// none of it cannot notice the loss, and is admitted until another hands in its copy.
func (c *chaos) loseData() {
	ctx := c.t.Context()
	keys := c.admin.Keys(ctx, "*").Val()
	lagging := c.admin.MGet(ctx, keys...).Val()
	c.rest()
	c.settle()
	c.breakLink()
	c.rest()

	switch c.lost = true; c.IntN(4) {
	case 0:
		c.server.Restart()
		c.note("restart without data")
	case 1:
		c.server.Do("flushall")
		c.note("flush")
	case 2:
		for _, key := range c.admin.Keys(ctx, "*").Val() {
			if rand.N(2) == 0 { // not from the seed, since the number of keys varies
				c.admin.Del(ctx, key)
			}
		}
		c.note("eviction")
	default:
		_, err := c.admin.TxPipelined(ctx, func(tx redis.Pipeliner) error {
			tx.FlushAll(ctx)
			for i, value := range lagging {
				if value != nil {
					tx.Set(ctx, keys[i], value, time.Hour)
				}
			}
			tx.ClientPause(ctx, failoverTime)
			return nil
		})
		must(c.t, err)
		c.note("failover to a copy that lags")
	}
}

// A strictProvider allows soakWindow calls to each path in each second of the clock,
// and answers the rest with 429. Only on /counted does it say how many are left.
type strictProvider struct {
	*httptest.Server

	mu    sync.Mutex
	paths map[string]*strictPath
}

type strictPath struct {
	second                   int64
	spent, accepted, refused int
}

func newStrictProvider(t *testing.T) *strictProvider {
	p := &strictProvider{paths: map[string]*strictPath{"/counted": {}, "/bare": {}}}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	return p
}

func (p *strictProvider) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	path, now := p.paths[req.URL.Path], time.Now().Unix()
	if path.second != now {
		path.second, path.spent = now, 0
	}
	if path.spent++; req.URL.Path == "/counted" {
		w.Header().Set("X-RateLimit-Limit", strconv.Itoa(soakWindow))
		w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(max(soakWindow-path.spent, 0)))
		w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(now+1, 10))
	}
	if path.spent > soakWindow {
		path.refused++
		w.WriteHeader(http.StatusTooManyRequests)
	} else {
		path.accepted++
	}
}

func (p *strictProvider) tally(path string) (accepted, refused int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.paths[path].accepted, p.paths[path].refused
}
