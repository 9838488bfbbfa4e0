package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/httpquota/httpquota"
)

// A summary replaces a list of more than manyBuckets with the worstFew.
const (
	manyBuckets = 10
	worstFew    = 5
)

// A view says which of a rule's buckets status shows.
type view struct {
	throttled bool
	top       int // zero is all
	summarize bool
}

// narrow leaves in s only the buckets that the view shows, in their order.
func (v view) narrow(s *ruleStatus) {
	all := s.Buckets
	throttled := slices.DeleteFunc(slices.Clone(all), func(b httpquota.BucketStatus) bool { return !isThrottled(b) })
	if v.throttled && len(all) > 0 {
		s.Buckets, s.whyEmpty = throttled, "none is throttled"
	}
	switch {
	case v.top > 0:
		slices.SortStableFunc(s.Buckets, fullerFirst)
		s.Buckets = s.Buckets[:min(v.top, len(s.Buckets))]
	case v.summarize && len(s.Buckets) > manyBuckets:
		waiters := 0
		for _, b := range throttled {
			waiters += b.Waiters
		}
		s.summary = fmt.Sprintf("%s has %d buckets: %d throttled, %s waiting. These are the worst %d, and --all lists the rest.",
			s.rule.Name, len(all), len(throttled), count(waiters, "call"), worstFew)
		slices.SortStableFunc(s.Buckets, worseFirst)
		s.Buckets = s.Buckets[:worstFew]
	}
}

// isThrottled reports whether a bucket is spent, paused or waited for.
func isThrottled(b httpquota.BucketStatus) bool {
	return fullness(b) >= 1 || b.PausedFor > 0 || b.Waiters > 0
}

// fullness is the share that is used of the bucket's tightest limit. It is 1
// or more if a limit or the provider's count has nothing left.
func fullness(b httpquota.BucketStatus) float64 {
	var most float64
	if b.ProviderResetIn > 0 && b.ProviderRemaining <= 0 {
		most = 1
	}
	for _, l := range b.Limits {
		if l.Used > 0 {
			most = max(most, float64(l.Used)/float64(l.Used+l.Remaining))
		}
	}
	return most
}

func fullerFirst(a, b httpquota.BucketStatus) int {
	return cmp.Or(cmp.Compare(fullness(b), fullness(a)), cmp.Compare(b.Waiters, a.Waiters), cmp.Compare(b.PausedFor, a.PausedFor))
}

func worseFirst(a, b httpquota.BucketStatus) int {
	return cmp.Or(cmp.Compare(b.Waiters, a.Waiters), cmp.Compare(b.PausedFor, a.PausedFor), fullerFirst(a, b))
}
