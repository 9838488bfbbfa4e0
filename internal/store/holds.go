package store

import (
	"sync"

	"github.com/httpquota/httpquota/internal/engine"
)

// Holds counts the slots that one replica occupies, by bucket. A Conn adds those
// that it admits, and states the count with each decision. The zero value is
// ready for concurrent use.
type Holds struct {
	mu    sync.Mutex
	slots map[engine.ID]hold
}

type hold struct {
	rule  *engine.Rule
	calls int64
}

// Count returns the slots occupied in a bucket.
func (h *Holds) Count(id engine.ID) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.slots[id].calls
}

// Add changes the count for c's bucket by n, if its rule has slots.
func (h *Holds) Add(c *engine.Charge, n int64) {
	if c.Rule.Slots == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	calls := h.slots[c.ID].calls + n
	if calls <= 0 {
		delete(h.slots, c.ID)
		return
	}
	if h.slots == nil {
		h.slots = make(map[engine.ID]hold)
	}
	h.slots[c.ID] = hold{c.Rule, calls}
}

// Admit adds the slots of the first n calls of a decision.
func (h *Holds) Admit(d *engine.Decision, n int32) {
	for i := range d.Standings {
		h.Add(&d.Charges[i], int64(min(d.Standings[i].Charged, n)))
	}
}

// Buckets lists the buckets in which the replica occupies slots.
func (h *Holds) Buckets() []engine.Charge {
	h.mu.Lock()
	defer h.mu.Unlock()
	var held []engine.Charge
	for id, hold := range h.slots {
		held = append(held, engine.Charge{Rule: hold.rule, ID: id})
	}
	return held
}
