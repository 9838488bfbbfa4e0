package httpquota

import (
	"context"
	"encoding/hex"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/operator"
	"github.com/httpquota/httpquota/internal/store"
)

// Reset forgets what has been spent, the provider's count and a learned pace: in
// one bucket or, with no key, in all of the rule's. Pauses and calls in flight
// stay. Other replicas notice within a second.
func (l *Limiter) Reset(ctx context.Context, rule string, key ...string) error {
	return l.forget(ctx, rule, key, func(c engine.Charge) engine.Op { return &engine.Reset{Charge: c} })
}

// Resume lifts pauses, the provider's too, and forgets the provider's count and a
// learned pace: in one bucket or, with no key, in all of the rule's. Resuming one
// bucket does not lift a pause of its whole rule. Other replicas notice within a second.
func (l *Limiter) Resume(ctx context.Context, rule string, key ...string) error {
	return l.forget(ctx, rule, key, func(c engine.Charge) engine.Op { return &engine.Resume{Charge: c} })
}

func (l *Limiter) forget(ctx context.Context, rule string, key []string, op func(engine.Charge) engine.Op) error {
	_, buckets, err := l.selectBuckets(ctx, rule, key, true)
	if err != nil {
		return err
	}
	defer func() { // when all have changed, since the pause of a whole rule holds every line
		for _, c := range buckets {
			l.lines.Nudge(c.ID)
		}
	}()
	return forEach(ctx, buckets, func(_ int, c engine.Charge) error {
		_, err := l.guard.Store.Do(ctx, op(c))
		if err == nil {
			l.guard.Memory.Forget(c)
		}
		return err
	})
}

// Pause holds calls on every replica for d, unless they are already paused for
// longer. A pause of the whole rule also holds buckets that do not exist yet.
func (l *Limiter) Pause(ctx context.Context, d time.Duration, rule string, key ...string) error {
	if d <= 0 || d > maxWindow {
		return invalidCall("Pause: the duration is %v: use more than zero and at most ten years", d)
	}
	_, buckets, err := l.selectBuckets(ctx, rule, key, false)
	if err != nil {
		return err
	}
	return forEach(ctx, buckets, func(_ int, c engine.Charge) error {
		_, err := l.guard.Store.Do(ctx, &engine.Pause{Charge: c, For: engine.Ceil(d)})
		if err == nil {
			l.guard.Memory.Pause(c.ID, d)
			l.lines.Nudge(c.ID)
		}
		return err
	})
}

// Ping reports whether the store can decide calls, as for a readiness check. It
// runs the script, and writes and deletes a key of its own, so it also proves the
// Redis ACL. It spends no quota, and fails with [ErrStoreUnavailable] under any policy.
func (l *Limiter) Ping(ctx context.Context) error {
	if l.closed.Load() {
		return ErrClosed
	}
	scratch := engine.Charge{Rule: new(engine.Rule), ID: digest(nil)} // no rule has an empty name
	_, err := l.guard.Store.Do(ctx, &engine.Pause{Charge: scratch, For: 1})
	if err == nil {
		_, err = l.guard.Store.Do(ctx, &engine.Resume{Charge: scratch})
	}
	return storeFailure(ctx, err)
}

// selectBuckets returns the buckets that an operator means, in order of ID. For a
// whole partitioned rule that is the bucket which holds the rule's pause and,
// with list, all that are stored.
func (l *Limiter) selectBuckets(ctx context.Context, name string, key []string, list bool) (*rule, []engine.Charge, error) {
	if l.closed.Load() {
		return nil, nil, ErrClosed
	}
	r, err := l.rules.Load().rule(name)
	if err != nil {
		return nil, nil, err
	}
	if len(key) == len(r.Per) {
		q, given, err := r.quotaFor(key, optionsFrom(ctx))
		if err != nil {
			return nil, nil, err
		}
		return r, []engine.Charge{{Rule: q.stored, ID: r.bucket(key), About: r.about(q, given, key)}}, nil
	}
	if len(key) > 0 {
		return nil, nil, invalidCall("rule %q is partitioned by %q: give %d key values or none, not %d", r.Name, r.Per, len(r.Per), len(key))
	}

	var ids []engine.ID
	if picked, ok := operator.Buckets(ctx); ok {
		for _, text := range picked {
			id, err := hex.DecodeString(text)
			if err != nil || len(id) != len(engine.ID{}) {
				return nil, nil, invalidCall("%.64q is not the ID of a bucket", text)
			}
			ids = append(ids, engine.ID(id))
		}
	} else {
		if list {
			ids, err = l.guard.Store.Buckets(ctx, r.Name)
		}
		ids = append(ids, r.own.stored.Whole)
	}
	slices.SortFunc(ids, func(a, b engine.ID) int { return slices.Compare(a[:], b[:]) })
	var buckets []engine.Charge
	for _, id := range slices.Compact(ids) {
		buckets = append(buckets, engine.Charge{Rule: r.own.stored, ID: id})
	}
	return r, buckets, storeFailure(ctx, err)
}

// forEach does something to each bucket, to enough at once that they share round trips.
func forEach(ctx context.Context, buckets []engine.Charge, do func(int, engine.Charge) error) error {
	const atOnce = store.MaxWeight / 2
	for first := 0; first < len(buckets); first += atOnce {
		errs := make([]error, min(atOnce, len(buckets)-first))
		var wg sync.WaitGroup
		for i := range errs {
			wg.Go(func() { errs[i] = do(first+i, buckets[first+i]) })
		}
		wg.Wait()
		// When the store fails, they all fail alike.
		errs = slices.CompactFunc(slices.DeleteFunc(errs, func(err error) bool { return err == nil }), errors.Is)
		if len(errs) == 1 {
			return storeFailure(ctx, errs[0])
		} else if len(errs) > 1 {
			return storeFailure(ctx, errors.Join(errs...))
		}
	}
	return nil
}
