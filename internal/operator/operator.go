// Package operator lets the httpquota command act on buckets that it has picked
// from a listing, where it has only their IDs.
package operator

import "context"

type bucketsKey struct{}

// WithBuckets makes a Limiter's Status, Pause, Resume and Reset, when they are
// given no key, act on just the buckets with those IDs.
func WithBuckets(ctx context.Context, ids []string) context.Context {
	return context.WithValue(ctx, bucketsKey{}, ids)
}

// Buckets returns the IDs from WithBuckets, if it was called.
func Buckets(ctx context.Context) (ids []string, ok bool) {
	ids, ok = ctx.Value(bucketsKey{}).([]string)
	return ids, ok
}
