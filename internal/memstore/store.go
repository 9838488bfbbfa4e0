// Package memstore keeps buckets in the memory of one process: a map, a lock
// and expiry around package engine.
package memstore

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/expiring"
	"github.com/httpquota/httpquota/internal/store"
)

type buckets = expiring.Map[engine.ID, *bucket]

type bucket struct {
	engine.Bucket
	id     engine.ID
	rule   string
	stored bool // it is in the map
}

// A Store is shared by any number of replicas. The zero value is ready to use.
type Store struct {
	mu         sync.Mutex
	namespaces map[string]*buckets
	replicas   int
}

// Open connects a replica.
func (s *Store) Open(opts store.Options) store.Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.namespaces == nil {
		s.namespaces = make(map[string]*buckets)
	}
	if s.namespaces[opts.Namespace] == nil {
		s.namespaces[opts.Namespace] = new(buckets)
	}
	s.replicas++
	return newConn(s.namespaces[opts.Namespace], strconv.Itoa(s.replicas), opts.Holds)
}

// OpenPrivate returns a store of one replica, which Close empties.
func OpenPrivate(holds *store.Holds) store.Conn {
	c := newConn(new(buckets), "", holds)
	c.private = true
	return c
}

type conn struct {
	buckets *buckets
	holds   *store.Holds
	private bool

	// These are guarded by the lock of buckets.
	session engine.Session
	opened  []*bucket // by the op in hand
}

func newConn(b *buckets, replica string, holds *store.Holds) *conn {
	c := &conn{buckets: b, holds: holds}
	c.session = engine.Session{Buckets: c, Replica: replica}
	return c
}

func (c *conn) Take(_ context.Context, op *engine.Take) (engine.Grant, error) {
	return engine.Grant{Decision: c.apply(op).(*engine.Decision)}, nil
}

func (c *conn) Do(_ context.Context, op engine.Op) (engine.Result, error) { return c.apply(op), nil }

func (c *conn) Post(op engine.Op) { c.apply(op) }

func (c *conn) Teach(t store.Teacher) {
	for more := true; more; {
		var taught *engine.Taught
		if op := t.Next(); op != nil {
			taught = c.apply(op).(*engine.Taught)
		}
		more = t.Done(taught, nil)
	}
}

func (c *conn) Buckets(_ context.Context, rule string) ([]engine.ID, error) {
	c.buckets.Lock()
	defer c.buckets.Unlock()
	var ids []engine.ID
	now := time.Now()
	for id, b := range c.buckets.All() {
		if b.rule == rule && b.Expires().After(now) {
			ids = append(ids, id)
		}
	}
	return ids, nil
}

func (c *conn) Close() {
	if c.private {
		c.buckets.Lock()
		defer c.buckets.Unlock()
		c.buckets.Clear()
	}
}

func (c *conn) apply(op engine.Op) engine.Result {
	c.buckets.Lock()
	defer c.buckets.Unlock()
	now := time.Now()
	c.session.Wall = engine.Micros(now.UnixMicro())
	result := c.session.Apply(op)
	for _, d := range engine.Decisions(result) {
		d.Sent, d.Stamped = now, now
	}
	for _, b := range c.opened {
		if b.Empty() {
			c.buckets.Delete(b.id)
		} else if !b.stored {
			b.stored = true
			c.buckets.Put(b.id, b)
		}
	}
	clear(c.opened)
	c.opened = c.opened[:0]
	return result
}

// Open implements engine.Buckets, as do the methods below.
func (c *conn) Open(charge *engine.Charge) *engine.Bucket {
	for _, b := range c.opened {
		if b.id == charge.ID {
			return &b.Bucket
		}
	}
	b, ok := c.buckets.Get(charge.ID)
	if !ok {
		b = &bucket{id: charge.ID, rule: charge.Rule.Name}
	}
	c.opened = append(c.opened, b)
	return &b.Bucket
}

func (c *conn) Find(id engine.ID) *engine.Bucket {
	if b, ok := c.buckets.Get(id); ok {
		return &b.Bucket
	}
	return nil
}

func (c *conn) Held(id engine.ID) int64 { return c.holds.Count(id) }

func (c *conn) Admit(d *engine.Decision) { c.holds.Admit(d, d.Granted) }
