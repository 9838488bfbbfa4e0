package integration

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed testdata/released/decide.lua
var releasedSource string

var releasedScript = redis.NewScript(releasedSource)

// The released script's numbers for its operations, and for a provider's answers.
const (
	oldTake, oldQueue, oldTouch, oldRestamp, oldCancel, oldSettle = 1, 2, 3, 4, 5, 6
	oldReport, oldInspect, oldReset, oldPause, oldResume          = 7, 8, 9, 10, 11

	oldFine, oldStop = 1, 2
)

// rollOutMargin is the margin of every rule that an oldReplica shares.
const rollOutMargin = 50 * time.Millisecond

// An oldLimit is a limit as the first release describes it to its script.
type oldLimit struct {
	kind      byte
	n, refill int64
	window    time.Duration
}

func (l oldLimit) encode(now time.Time) []any {
	span := l.window + rollOutMargin
	if l.kind == 't' {
		span = rollOutMargin
	}
	fields := []any{fmt.Sprintf("%c%d", l.kind, l.window.Microseconds()), l.n, l.refill, l.window.Microseconds(), rollOutMargin.Microseconds(), span.Microseconds()}
	if l.kind == 'c' { // the next resets, in UTC
		start := now.Truncate(l.window)
		fields = append(fields, []int64{start.Add(l.window).UnixMicro(), start.Add(2 * l.window).UnixMicro()})
	}
	return fields
}

// An oldRule is the rule "api" in the default namespace. If it has a tenant, it
// is partitioned by the label of that name, and this is that tenant's bucket.
type oldRule struct {
	limits []oldLimit
	slots  int64
	tenant string
}

// keys returns the Redis keys of the bucket, and of the pause of the whole rule.
func (r oldRule) keys() (bucket, whole string) {
	text := func(s string) string { return string(binary.AppendUvarint(nil, uint64(len(s)))) + s }
	key := func(identity string) string {
		sum := sha256.Sum256([]byte(text("api") + identity))
		return fmt.Sprintf("{httpquota}:v1:api:%x", sum[:16])
	}
	if r.tenant == "" {
		return key("\x00"), ""
	}
	return key("\x01" + text("label:tenant") + text(r.tenant)), key("")
}

// An oldReplica stands for a replica of the first release. It runs that
// release's script, and writes its arguments as that release does. It shares
// no code with the library, so that no change there can change it.
type oldReplica struct {
	oldRule
	t      *testing.T
	client redis.Scripter
	id     string

	mu   sync.Mutex
	seq  int
	held int64 // calls in flight
}

func newOldReplica(t *testing.T, client redis.Scripter, rule oldRule) *oldReplica {
	return &oldReplica{oldRule: rule, t: t, client: client, id: rand.Text()[:10]}
}

// An oldOp is one operation in a batch. It ends with the index of a key, the
// index of a rule, a cost, and 1 if the provider's answer goes to that bucket.
type oldOp []any

// takeOp asks for that many calls. Those that come from a waiting line have a line of 1.
func takeOp(calls, line int64) oldOp { return oldOp{oldTake, calls, 0, line, 2, 1, 1, 1} }

// amendOp is any other operation, on a call of cost 1 that is admitted now.
func amendOp(verb int, args ...int64) oldOp {
	return oldOp{verb, append([]int64{}, args...), []int64{time.Now().UnixMicro()}, 0, 2, 1, 1, 1}
}

// send runs a batch, and returns the numbers that answer its last op. If that
// is a take, the first is the calls granted and the sixth a time to wait.
func (r *oldReplica) send(ops ...oldOp) []int64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.seq++
	bucket, whole := r.keys()
	keys, held, rule := []string{"{httpquota}:v1:@" + r.id, bucket}, []int64{-1, r.held}, []any{0, r.slots, 0}
	if whole != "" {
		keys, held, rule[0] = append(keys, whole), append(held, -1), 3
	}
	for _, l := range r.limits {
		rule = append(rule, l.encode(time.Now()))
	}
	batch, _ := json.Marshal([]any{r.id, strconv.Itoa(r.seq), 0, 0, []any{rule}, held, ops}) // numbers, text and lists cannot fail
	reply, err := releasedScript.Run(context.Background(), r.client, keys, batch).Text()

	numbers, results := make([]int64, 16), strings.Split(reply, ";")
	if err != nil || len(results) != 1+len(ops) || strings.Contains(reply, "!") {
		r.t.Errorf("the released script answered %s with %q, %v", batch, reply, err)
		return numbers
	}
	result := results[len(ops)]
	for i, field := range strings.Fields(result) {
		numbers[i], _ = strconv.ParseInt(field, 10, 64) // the script writes only %d
	}
	if last := ops[len(ops)-1]; last[0] == oldTake {
		if result == "" { // every call goes
			numbers[0] = last[1].(int64)
		}
		r.held += numbers[0]
	}
	return numbers
}

// take asks for calls that fail fast, and returns how many were granted. They are in flight until finish.
func (r *oldReplica) take(calls int64) int64 { return r.send(takeOp(calls, 0))[0] }

// finish ends calls in flight.
func (r *oldReplica) finish(calls int64) {
	r.mu.Lock()
	r.held -= calls
	r.mu.Unlock()
	r.send(amendOp(oldTouch))
}

// saturate keeps that many callers waiting in a line, with a ticket, until ctx ends.
func (r *oldReplica) saturate(ctx context.Context, callers int64, call func()) {
	const heartbeat, poll = time.Second, 150 * time.Millisecond
	var calls sync.WaitGroup
	returned := make(chan struct{}, callers)
	for waiting := callers; ctx.Err() == nil; {
		sleep := heartbeat
		if waiting == 0 {
			r.send(amendOp(oldTouch))
		} else {
			standing := r.send(amendOp(oldQueue, 0, waiting, waiting), takeOp(waiting, 1))
			for range standing[0] {
				waiting--
				calls.Go(func() {
					call()
					r.finish(1)
					returned <- struct{}{}
				})
			}
			if sleep = min(time.Duration(standing[5])*time.Microsecond, heartbeat); sleep == 0 {
				sleep = poll
			}
		}
		select {
		case <-returned:
			waiting++
		case <-time.After(sleep):
		case <-ctx.Done():
		}
	}
	r.send(amendOp(oldQueue, 0, 0, 0))
	calls.Wait()
}
