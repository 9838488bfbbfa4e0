package engine

import "slices"

// slotTerm is how long a lease lasts unless its replica renews it.
const slotTerm = 10 * Second

// A lease is the slots that one replica occupies. The replica states their
// number each time, which is safe to repeat or to lose, and a dead replica's
// lease simply ends.
type lease struct {
	replica string
	ends    Micros
	calls   int64
}

// hold sets the slots that a replica occupies.
func (b *Bucket) hold(replica string, calls int64) {
	b.leases = slices.DeleteFunc(b.leases, func(l lease) bool { return l.replica == replica })
	if calls > 0 {
		b.leases = append(b.leases, lease{replica, b.now + slotTerm, calls})
	}
}

// renew sets the replica's lease to the slots that it says it occupies.
func (s *Session) renew(b *Bucket, c *Charge) {
	if c.Rule.Slots > 0 {
		b.hold(s.Replica, s.Buckets.Held(c.ID))
	}
}

// heldBy returns the slots that a replica occupies.
func (b *Bucket) heldBy(replica string) int64 {
	if i := slices.IndexFunc(b.leases, func(l lease) bool { return l.replica == replica }); i >= 0 {
		return b.leases[i].calls
	}
	return 0
}

func (b *Bucket) inFlight() (calls int64) {
	for _, l := range b.leases {
		calls += l.calls
	}
	return calls
}

// Renew brings the replica's leases on some buckets up to date. It is how slots are freed, too.
type Renew struct{ Charges []Charge }

func (op *Renew) apply(s *Session) Result {
	for i := range op.Charges {
		c := &op.Charges[i]
		s.renew(s.open(c), c)
	}
	return nil
}
