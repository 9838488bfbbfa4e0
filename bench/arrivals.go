package main

import (
	"slices"
	"sync"
	"time"
)

// arrivals is the provider's record of a load's calls. Each call belongs to a
// party: a replica or a host. Times count from the start of the load. Read it
// only once the calls have ended.
type arrivals struct {
	start time.Time

	mu                     sync.Mutex
	times                  []time.Duration // in order
	parties                []int           // of each of times
	partyCount             int
	inFlight, mostInFlight int
}

func newArrivals(parties int) *arrivals { return &arrivals{start: time.Now(), partyCount: parties} }

func (a *arrivals) elapsed() time.Duration { return time.Since(a.start) }

func (a *arrivals) begin(party int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.times, a.parties = append(a.times, a.elapsed()), append(a.parties, party)
	a.inFlight++
	a.mostInFlight = max(a.mostInFlight, a.inFlight)
}

func (a *arrivals) end() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.inFlight--
}

// between counts the calls that arrived at from or later, and before until.
func (a *arrivals) between(from, until time.Duration) int {
	first, _ := slices.BinarySearch(a.times, from)
	end, _ := slices.BinarySearch(a.times, until)
	return end - first
}

// busiest returns the most calls in any span of that length.
func (a *arrivals) busiest(span time.Duration) (most int) {
	first := 0
	for last, at := range a.times {
		for at-a.times[first] >= span {
			first++
		}
		most = max(most, last-first+1)
	}
	return most
}

// service says how well the parties were served. A party's gaps are the times
// before its first call, between its calls, and after its last.
type service struct {
	parties     int
	served      int // had a call, and no gap above servedWithin
	neverServed int // had no call
	longestGap  time.Duration
}

func (a *arrivals) service(until time.Duration) service {
	type record struct {
		calls            int
		last, longestGap time.Duration
	}
	records := make([]record, a.partyCount)
	for i, at := range a.times[:a.between(0, until)] {
		r := &records[a.parties[i]]
		r.calls, r.last, r.longestGap = r.calls+1, at, max(r.longestGap, at-r.last)
	}
	s := service{parties: a.partyCount}
	for _, r := range records {
		gap := max(r.longestGap, until-r.last)
		s.longestGap = max(s.longestGap, gap)
		if r.calls == 0 {
			s.neverServed++
		} else if gap <= servedWithin {
			s.served++
		}
	}
	return s
}
