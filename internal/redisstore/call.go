package redisstore

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/httpquota/httpquota/internal/store"
)

const (
	// mostCalls bounds the goroutines left behind in script calls that do not return.
	mostCalls = 32

	// setupTrips is how many round trips it may take to connect, log in, load
	// the script and run it.
	setupTrips = 8
)

// A watch is the context of a script call, and notices when Redis is slow but alive.
//
// The first call on a connection is several round trips, each of which may take
// up to the timeout. A [setupHook] tells of their answers. Where none can be added,
// as on a Cluster, the sign is that go-redis looks into the context after it has
// dialled, and at some later steps. A sign counts only if it comes well after the start.
type watch struct {
	context.Context
	after  time.Time // when a sign begins to count
	rested bool      // the call may well need a new connection

	alive     atomic.Bool
	atStandby atomic.Bool // the call is at a Cluster node that stands by for ours
}

func (w *watch) Value(key any) any {
	w.answered()
	return w.Context.Value(key)
}

func (w *watch) answered() {
	if !w.alive.Load() && time.Now().After(w.after) {
		w.alive.Store(true)
	}
}

// call makes one script call for b. If that does not return in time, another
// goroutine fails the batch and becomes the worker.
func (c *conn) call(b *batch) (r reply, inTime bool, err error) {
	timeout := c.opts.Timeout()
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	w := b.watch
	w.Context, w.rested = ctx, b.inDoubt || b.started.Sub(b.used) > restedAfter
	b.used = b.started
	keys, argument := b.keys, b.argument(b.seq, !b.inDoubt)

	var over atomic.Bool // the call has returned, or been given up
	settingUp, lastChance := !b.inDoubt, b.started.Add(setupTrips*timeout)
	timer := time.AfterFunc(time.Until(b.deadline), func() {
		if w.alive.Load() && settingUp && !over.Load() {
			c.mu.Lock()
			b.release(store.ErrBacklog)
			c.mu.Unlock()
			select {
			case <-ctx.Done():
			case <-time.After(time.Until(lastChance)):
			}
		}
		if over.Swap(true) {
			return
		}
		if !w.alive.Load() { // else it may yet leave a connection for the next probe
			cancel()
		}
		c.suspectNode(w)
		c.fail(b, timeoutError(timeout))
		c.work()
	})
	text, err := c.run(w, keys, argument)
	timer.Stop()
	if over.Swap(true) {
		return reply{}, false, nil
	}
	if err == nil {
		r, err = parseReply(text)
	}
	return r, true, err
}

func (c *conn) run(w *watch, keys []string, argument []byte) (string, error) {
	defer c.calls.Add(-1)
	if c.calls.Add(1) > mostCalls {
		return "", fmt.Errorf("%d calls to Redis have not returned", mostCalls)
	}
	return c.route(w, keys, argument)
}
