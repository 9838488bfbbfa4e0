package httpquota

import (
	"context"
	"encoding/hex"
	"slices"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/store"
)

// Status is the state of a rule, across all replicas.
type Status struct {
	// PausedFor is how much longer the whole rule is paused.
	PausedFor time.Duration

	// Buckets are in order of ID.
	Buckets []BucketStatus
}

// BucketStatus is the state of one bucket.
type BucketStatus struct {
	// ID is the hash of the bucket's key values, as it ends its Redis key.
	ID string

	// Values has the value of each visible key, under the key's String.
	Values map[string]string

	// Limits are those that apply to the bucket, in the order in which they were given.
	Limits []LimitStatus

	// PausedFor is how much longer the bucket, or its whole rule, is paused.
	PausedFor time.Duration

	// Waiters counts the calls that wait for the bucket on all replicas. It can be
	// a second out of date, so a call that has just begun to wait may be missing.
	Waiters int

	// ProviderRemaining is what is left of the count that the provider gave. It
	// is known only if ProviderResetIn is not zero.
	ProviderRemaining int
	ProviderResetIn   time.Duration

	// Pace is the cost per second to which waiting calls are held, as learned
	// from the provider's replies. It is zero if none is learned.
	Pace float64
}

// LimitStatus is the state of one limit in one bucket.
type LimitStatus struct {
	Limit     Limit
	Used      int // may pass the limit, after a settlement or a change of rules
	Remaining int

	// ResetIn is the time until all of the limit is available. It is zero for Concurrency.
	ResetIn time.Duration
}

// Status reads a rule's state without spending quota.
//
// Here and in Reset, Pause and Resume, key names one bucket by its plain
// values, one for each of the rule's Per and in that order. With no key, the
// call is about the whole rule, and finds its buckets with SCAN, which only
// ctx and the Redis client's own timeouts bound.
func (l *Limiter) Status(ctx context.Context, rule string, key ...string) (Status, error) {
	r, buckets, err := l.selectBuckets(ctx, rule, key, true)
	if err != nil {
		return Status{}, err
	}
	whole := r.own.stored.Whole
	if len(r.Per) > 0 && !slices.ContainsFunc(buckets, func(c engine.Charge) bool { return c.ID == whole }) {
		buckets = append(buckets, engine.Charge{Rule: r.own.stored, ID: whole})
	}
	all := make([]BucketStatus, len(buckets))
	err = forEach(ctx, buckets, func(i int, c engine.Charge) (err error) {
		all[i], err = l.inspect(ctx, r, c, len(key) == len(r.Per))
		return err
	})
	if err != nil {
		return Status{}, err
	}
	var status Status
	for i, b := range all {
		if buckets[i].ID == whole || len(r.Per) == 0 {
			status.PausedFor = b.PausedFor
		}
		if buckets[i].ID != whole {
			status.Buckets = append(status.Buckets, b)
		}
	}
	return status, nil
}

// inspect reads a bucket under the limits that apply to it. The rules say which
// those are if the bucket was named by its key, unless its calls brought their own.
func (l *Limiter) inspect(ctx context.Context, r *rule, c engine.Charge, named bool) (BucketStatus, error) {
	u, err := store.Do[*engine.Usage](ctx, l.guard.Store, &engine.Inspect{Charge: c})
	if err != nil {
		return BucketStatus{}, err
	}
	d := r.describe(u.About)
	if asked := r.describe(c.About); named && (asked.given || !d.given) {
		d = asked
	}
	q := r.own
	if d.limits != nil {
		q = r.quotas.quota(d.limits)
	}
	if c.Rule != q.stored {
		c.Rule = q.stored
		if u, err = store.Do[*engine.Usage](ctx, l.guard.Store, &engine.Inspect{Charge: c}); err != nil {
			return BucketStatus{}, err
		}
	}

	b := BucketStatus{
		ID:                hex.EncodeToString(c.ID[:]),
		Values:            d.values,
		PausedFor:         u.Paused.Duration(),
		Waiters:           int(u.Waiters),
		ProviderRemaining: int(u.Remaining),
		ProviderResetIn:   u.ResetIn.Duration(),
		Pace:              float64(u.Pace) / engine.Day.Duration().Seconds(),
	}
	for _, limit := range q.limits {
		size, usage := q.stored.Slots, engine.LimitUsage{Used: u.InFlight}
		if i := slices.Index(q.timed, limit); i >= 0 {
			size, usage = q.stored.Limits[i].N, u.Limits[i]
		}
		b.Limits = append(b.Limits, LimitStatus{
			Limit: limit, Used: int(usage.Used), Remaining: int(max(size-usage.Used, 0)), ResetIn: usage.FullIn.Duration(),
		})
	}
	return b, nil
}
