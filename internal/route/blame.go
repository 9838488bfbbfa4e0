package route

import (
	"maps"
	"time"
)

const (
	// A wait may have been rounded up, so a call that passes in its last second proves nothing.
	rounding = time.Second

	// A check that is refused is the last for checkTerm. One may also come to nothing,
	// for want of a call to send, so there are a few tries.
	checkTerm  = time.Hour
	mostChecks = 3

	// clump is how many refusals with no success between them are more than a few bad URLs.
	clump = 3

	// proof is how often others must pass straight after one URL or route alone is
	// refused. Under a limit that they share, each time is at most an even chance.
	proof = 6
)

// The names of the parts that refusals bring about.
const oneURL, oneRoute = "one URL", "one route"

// evidence finds whom refusals are about when they do not say. They are the whole
// bucket's until other calls pass where they should not have: inside a wait, or
// time after time.
type evidence struct {
	routes, urls lastTwo // that have passed

	run       int            // refusals since the last success
	routeRuns map[uint64]int // the same for each route

	waiting   Call      // the last that was told to wait, with the count of refusals then
	waitEnds  time.Time // less rounding
	checks    int       // asked for until checksEnd
	checksEnd time.Time
	unchecked bool // the own bucket took a wait because no other URL had passed yet

	narrowEnds time.Time // until then a wait is taken to be about less than the whole bucket
	byURLEnds  time.Time // and about less than a route

	streak streak

	// The own bucket has learned from refusals of several URLs, or even of several routes.
	manyURLs, manyRoutes bool

	hasty uint64 // a URL that got its part without proof
}

// A streak is a series of refusals that have all been of one route.
type streak struct {
	Call                // the last of them; after is that of the first since a success
	open           bool // no later call has passed yet
	others         bool // another URL has passed since the first of those of this URL
	byRoute, byURL int  // times that another route, or another URL, was the next to pass
}

// lastTwo holds the last two different values that it was given.
type lastTwo [2]uint64

func (l *lastTwo) add(v uint64) {
	if v != l[0] {
		l[0], l[1] = v, l[0]
	}
}

func (l *lastTwo) hasOther(v uint64) bool { return l[1] != 0 || l[0] != 0 && l[0] != v }

// blame finds who is to hear the replica's nth refusal.
func (b *bucket) blame(f *Finding, c Call, r Reply, nth uint64, now time.Time) {
	if !b.checksEnd.After(now) {
		b.checks = 0
	} else if b.isInWait(c, r) {
		b.checks = mostChecks
		maps.DeleteFunc(b.parts, func(_ uint64, p *part) bool { return p.term == 0 })
	}
	c.after = nth
	// If the bucket has no other URL, it takes the wait itself: every replica knows of it.
	if r.Scope == Resource && b.urls.hasOther(c.url) || b.part(c.url, now) != nil {
		f.Waits = b.hold(c.url, oneURL, urlTerm, r.Wait, now)
		f.Learns = f.Waits
		return
	}
	if s := &b.streak; !b.manyURLs && s.url == c.url && s.others && r.Wait <= rounding {
		// Proof would be slow to come, with the whole bucket slowed meanwhile.
		f.Waits = b.hold(c.url, oneURL, urlTerm, r.Wait, now)
		f.Learns, f.Clears, b.hasty, *s = f.Waits, true, c.url, streak{}
		return
	}
	if r.Wait > rounding {
		b.waiting, b.waitEnds = c, now.Add(r.Wait-rounding)
	}
	if len(b.routeRuns) == 0 || len(b.routeRuns) >= mostParts {
		b.routeRuns = make(map[uint64]int)
	}
	b.run++
	b.routeRuns[c.route]++
	lone := b.routeRuns[c.route] < clump

	switch p := b.part(c.route, now); {
	case p != nil && !p.Apart:
		f.Learns = b.renew(p, now, r.Wait)
		if f.Waits = f.Learns; lone && r.Wait > 0 && b.byURLEnds.After(now) {
			f.Waits = b.hold(c.url, oneURL, urlTerm, r.Wait, now)
		}
		return
	case r.Wait == 0: // the own bucket's learner decides whether it is a stray
	case !b.narrowEnds.After(now):
		b.check(f, c, r, now)
	case b.run >= clump && b.run > b.routeRuns[c.route]: // several routes at once
	case lone:
		f.Waits = b.hold(c.url, oneURL, urlTerm, r.Wait, now)
	default:
		f.Waits = b.hold(c.route, oneRoute, routeTerm, r.Wait, now)
		f.Learns = f.Waits
	}
	b.suspect(c)
}

// check asks for one call to be sent into a wait, if there is another kind of call
// to send. The refused one's route or URL is held, so that it is not the one, by a
// part with no term.
func (b *bucket) check(f *Finding, c Call, r Reply, now time.Time) {
	switch {
	case r.Wait <= rounding || b.run > 1 || b.checks >= mostChecks:
		return
	case b.routes.hasOther(c.route):
		f.Waits = b.hold(c.route, oneRoute, 0, r.Wait, now)
	case b.urls.hasOther(c.url):
		f.Waits = b.hold(c.url, oneURL, 0, r.Wait, now)
	default:
		b.unchecked = true
		return
	}
	f.Learns, f.Check = f.Waits, true
	b.checks, b.checksEnd = b.checks+1, now.Add(checkTerm)
}

// isInWait reports whether a call left while another had to wait.
func (b *bucket) isInWait(c Call, r Reply) bool {
	return c.after >= b.waiting.after && c.url != b.waiting.url && r.Left.Before(b.waitEnds)
}

// suspect adds a refusal to the streak.
func (b *bucket) suspect(c Call) {
	s := &b.streak
	if b.hasty != 0 { // it was not that URL alone
		delete(b.parts, b.hasty)
		b.hasty, b.manyURLs = 0, true
	}
	if c.url != s.url {
		b.manyURLs, s.byURL, s.others = b.manyURLs || s.url != 0, 0, false
	}
	if c.route != s.route {
		b.manyRoutes, *s = b.manyRoutes || s.route != 0, streak{}
	}
	if s.open {
		c.after = s.after
	}
	s.Call, s.open = c, true
}

// pass notes that a call was accepted, and reports whether that clears the own bucket.
func (b *bucket) pass(c Call, r Reply, now time.Time) (clears bool) {
	b.routes.add(c.route)
	b.urls.add(c.url)
	b.run = 0
	for _, key := range []uint64{c.route, c.url} {
		if p := b.parts[key]; p != nil {
			p.Passes = true
		}
	}
	delete(b.routeRuns, c.route)

	if b.isInWait(c, r) {
		if b.narrowEnds = now.Add(routeTerm); c.route == b.waiting.route {
			b.byURLEnds = b.narrowEnds
		}
		clears, b.unchecked = b.unchecked, false
	}
	return b.testStreak(c, now) || clears
}

// testStreak counts an accepted call against the streak, and gives its URL or route a
// part once there is proof. It reports whether the own bucket has learned from that alone.
func (b *bucket) testStreak(c Call, now time.Time) (clears bool) {
	s := &b.streak
	s.others = s.others || c.url != s.url && c.after >= s.after
	if !s.open || c.after < s.after {
		return false
	}
	s.open = false
	if c.route != s.route {
		s.byRoute++
	}
	if c.url != s.url {
		s.byURL++
	}
	switch {
	case s.byURL >= proof:
		b.hold(s.url, oneURL, urlTerm, 0, now)
		clears = !b.manyURLs
	case s.byRoute >= proof:
		b.hold(s.route, oneRoute, routeTerm, 0, now)
		clears = !b.manyRoutes
	default:
		return false
	}
	b.streak = streak{}
	if clears {
		b.manyURLs = false
	}
	return clears
}

// hold keeps the part of a route or URL until after a wait, and adds one if need be.
func (b *bucket) hold(key uint64, name string, term, wait time.Duration, now time.Time) Part {
	p := b.part(key, now)
	if p == nil {
		p = b.add(key, key, name, term)
	}
	return b.renew(p, now, wait)
}
