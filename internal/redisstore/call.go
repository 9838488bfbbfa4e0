package redisstore

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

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
// up to the timeout. go-redis does not say that it is setting up a connection,
// but it looks into the context for each step that follows the greeting's
// answer. So a look that comes well after the start shows that Redis has answered.
type watch struct {
	context.Context
	after time.Time // when a look begins to count
	alive atomic.Bool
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
	w.Context = ctx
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
		if cluster, ok := c.client.(*redis.ClusterClient); ok {
			// It would go on sending to a hung primary whose replica has taken over.
			cluster.ReloadState(context.Background())
		}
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
	text, err := script.EvalSha(w, c.client, keys, argument).Text()
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		w.answered()
		return script.Eval(w, c.client, keys, argument).Text()
	}
	return text, err
}
