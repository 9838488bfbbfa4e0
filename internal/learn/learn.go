// Package learn turns a provider's replies into the lesson that a bucket
// enforces. It has no I/O and no clock, and it never recognises a provider: it
// goes by how the replies behave.
//
// Each part watches for one thing:
//
//	count.go     what the provider has left, and when that resets
//	refill.go    how fast a count with a distant reset grows back
//	steer.go     an even pace for a count that resets too soon to wait for
//	late.go      a pace for calls that the count sees only as they run
//	search.go    a pace for refusals that no count explains
//	start.go     how many calls to risk while nothing is known
//
// lesson.go chooses among them, and notes.go carries their state from one call
// of [Learn] to the next. Rates are in cost per second.
package learn

import "github.com/httpquota/httpquota/internal/engine"

const (
	second = engine.Second

	// jitter is how much calls' delays on the way usually differ.
	jitter = 50 * engine.Millisecond

	// recall is how long what was learned outlasts its last use.
	recall = 30 * second

	// plenty is more cost than any provider allows, and far from overflow.
	plenty = 1 << 46
)

// Learn returns the lesson after these replies, which are in order of arrival.
// notes is the last lesson's Notes, or ""; junk counts as "". total is the
// bucket's total as last seen. ok is false if the replies change nothing that
// is worth storing.
func Learn(rule Rule, notes string, total int64, replies []Reply) (lesson engine.Lesson, ok bool) {
	m := readNotes(notes)
	m.rule, m.total = rule, total
	for _, r := range replies {
		ok = ok || !m.expects(r)
	}
	if !ok {
		return engine.Lesson{}, false
	}
	for _, r := range replies {
		m.hear(r)
	}
	lesson = m.lesson()
	lesson.Notes = m.notes()
	return lesson, true
}

// A memory is all that the learner knows about one bucket.
type memory struct {
	rule  Rule
	total int64

	now      engine.Micros // when the latest reply came
	cost     float64       // of a usual call; at least 1
	declared int64         // the total at which the declared limits were last due to run out
	justLate bool          // these replies were the first to show that calls are charged late

	refusals refusals
	count    count
	refill   refill
	steer    steer
	search   search
	start    start
}

// expects reports whether a reply only confirms a recent lesson that is far
// from holding any call back. Such replies cost no round trip.
func (m *memory) expects(r Reply) bool {
	if r.Outcome == Refused || r.Came > m.now+recall/3 || m.refusals.repeated {
		return false
	}
	if !r.Count.Known {
		return !m.count.known() && m.start.ceiling > m.total+plenty/2
	}
	return m.refill.rate == 0 && m.steer.pace == 0 && m.count.expects(r, m.total)
}

func (m *memory) hear(r Reply) {
	m.now = max(m.now, r.Came)
	m.declared = r.Total + min(r.Free, plenty)
	if cost := float64(max(r.Cost, 1)); m.cost < 1 {
		m.cost = cost
	} else {
		m.cost += (cost - m.cost) / 8
	}
	m.forget(r)

	first := m.refusals.hear(r)
	if r.Count.Known {
		m.hearCount(r, first)
	}
	if explained := r.Count.Known && r.Count.Remaining < max(r.Cost, 1); r.Outcome == Refused && !explained {
		m.search.refused(m.rule, r, first, m.refusals.ends, m.total, m.cost)
		m.start = start{}
		return
	}
	m.search.hear(r)
	if r.Admitted >= m.refusals.began {
		m.start.hear(r)
	}
}

// forget drops what the time before this reply has made stale.
func (m *memory) forget(r Reply) {
	if !r.Count.Known && m.count.known() && r.Came > m.count.opens+recall {
		m.count, m.refill, m.steer = count{}, refill{}, steer{}
	}
	calm := r.Came - m.refusals.ends
	stray := !m.refusals.repeated && calm > recall
	if m.search.runs > 0 && (stray || calm > 2*recall+m.rule.Window && m.search.faded(r.Came)) {
		m.search, m.refusals = search{}, refusals{}
	}
}

func (m *memory) hearCount(r Reply, first bool) {
	r.Count.Remaining, r.Count.Limit = min(r.Count.Remaining, plenty), min(r.Count.Limit, plenty)
	longest := engine.Forever
	if !r.Count.Trusted {
		longest = m.rule.MaxPause
	}
	r.Count.ResetIn = min(r.Count.ResetIn, longest)

	c, before := &m.count, m.count
	if !before.known() && r.Count.ResetIn <= m.rule.Window+second {
		m.refill.rate = float64(m.rule.PerDay) / seconds(engine.Day)
	}
	if c.hear(r, m.total, m.refill.rate) {
		c.opens = min(c.opens, r.Came+max(longest, r.Pause))
		m.refill.hear(r, &before, c, m.cost)
	}

	m.watchLateness(r)

	// A declared refill already spreads the calls, so only refusals overrule it.
	doubted := m.wary() || m.contradicted() && m.rule.PerDay == 0
	switch v := &m.steer; {
	case c.span > longestSteered || !c.short() && (m.refill.bucket() || v.pace == 0 && c.opened > 0):
		*v = steer{}
	case v.pace > 0:
		v.hear(r, first, c, m.cost)
	case v.resume == 0:
		ranOut := float64(r.Count.Remaining) < m.cost || m.total >= before.supply() && r.Admitted < before.opens
		if doubted && ranOut {
			v.resume = min(c.opens, c.resets+second) // the next window shows how long windows are
		}
	case r.Admitted >= v.resume && !doubted:
		*v = steer{}
	case r.Admitted >= v.resume && (c.short() || c.carried && m.refill.rate > 0):
		v.begin(r, c)
	}
}

// wary reports whether the declared limits, if any, have failed to prevent refusals.
func (m *memory) wary() bool { return !m.rule.Limited || m.refusals.repeated }

// contradicted reports whether the provider surely has less room than the
// declared limits leave, even if it has counted every call.
func (m *memory) contradicted() bool {
	return m.count.left+m.total < m.declared-m.rule.Size/20
}

// refusals groups refused calls into episodes: the calls that were on their way
// when the first of them came back.
type refusals struct {
	began, ends engine.Micros // the latest episode, to the end of its pause
	calls       int64         // refused in it
	repeated    bool          // there were too many to be stray ones
}

// hear reports whether the reply begins an episode.
func (f *refusals) hear(r Reply) (first bool) {
	if r.Outcome != Refused {
		return false
	}
	if first = r.Admitted > f.began; first {
		f.repeated = f.repeated || f.calls > 0 && r.Came < f.ends+recall
		f.began, f.calls = r.Came, 0
	}
	f.calls++
	f.ends = max(f.ends, r.Came+r.Pause)
	f.repeated = f.repeated || f.calls >= 3
	return first
}
