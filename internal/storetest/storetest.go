// Package storetest gives tests a memory store that can be watched and broken.
package storetest

import (
	"context"
	"sync"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/memstore"
	"github.com/httpquota/httpquota/internal/store"
)

// A Conn is one replica's connection. It is safe for concurrent use.
type Conn struct {
	store.Conn
	Holds *store.Holds

	mu      sync.Mutex
	failure error
	ops     []engine.Op
}

// Open connects a replica to s.
func Open(s *memstore.Store) *Conn {
	holds := new(store.Holds)
	return &Conn{Conn: s.Open(store.Options{Holds: holds}), Holds: holds}
}

// Fail makes every op fail with err, until it is called with nil.
func (c *Conn) Fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.failure = err
}

// Ops returns the ops of type O that have been asked for, Teaches aside.
func Ops[O engine.Op](c *Conn) (ops []O) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, op := range c.ops {
		if typed, ok := op.(O); ok {
			ops = append(ops, typed)
		}
	}
	return ops
}

func (c *Conn) note(op engine.Op) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ops = append(c.ops, op)
	return c.failure
}

// Take implements store.Conn.
func (c *Conn) Take(ctx context.Context, op *engine.Take) (engine.Grant, error) {
	if err := c.note(op); err != nil {
		return engine.Grant{}, err
	}
	return c.Conn.Take(ctx, op)
}

// Do implements store.Conn.
func (c *Conn) Do(ctx context.Context, op engine.Op) (engine.Result, error) {
	if err := c.note(op); err != nil {
		return nil, err
	}
	return c.Conn.Do(ctx, op)
}

// Post implements store.Conn.
func (c *Conn) Post(op engine.Op) {
	if c.note(op) == nil {
		c.Conn.Post(op)
	}
}

// Teach implements store.Conn.
func (c *Conn) Teach(t store.Teacher) {
	if err := c.note(nil); err != nil {
		t.Done(nil, err)
		return
	}
	c.Conn.Teach(t)
}

// Usage reads a bucket, even while the Conn fails.
func (c *Conn) Usage(charge engine.Charge) *engine.Usage {
	u, _ := store.Do[*engine.Usage](context.Background(), c.Conn, &engine.Inspect{Charge: charge}) // it cannot fail
	return u
}

// Charge returns a charge of 1 on the only bucket of a rule with a sliding window.
func Charge(n int64, window engine.Micros) engine.Charge {
	rule := &engine.Rule{Name: "api", Limits: []engine.Limit{{Kind: engine.Sliding, N: n, Window: window}}}
	return engine.Charge{Rule: rule, ID: engine.ID{1}, Cost: 1}
}
