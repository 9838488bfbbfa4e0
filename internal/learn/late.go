package learn

import "github.com/httpquota/httpquota/internal/engine"

// lateRamp is the shortest time in which calls that are charged late may claim
// a whole quota over again. Calls must have run for about that long before the
// count says what they cost.
const lateRamp = 20 * second

// watchLateness notes whether the provider charges a call while it runs, as for
// an LLM's output, and not when it arrives. The sign is a call that will be
// settled, and whose own count has not seen its estimate.
//
// Such a count looks untouched while more and more calls are let in, and by the
// time that it falls they have overdrawn it many times over.
func (m *memory) watchLateness(r Reply) {
	used := r.Count.Limit - r.Count.Remaining
	if !m.count.chargedLate && m.rule.Settles && r.Outcome == Accepted && r.Count.Limit > 0 && used < r.Cost/2 {
		m.count.chargedLate, m.justLate = true, true
	}
}

// teachLate lets waiting calls claim the count once, and after that paces them
// by how much is left. What a settlement gives back is room for another call, so
// it is their true cost that comes to follow the pace.
func (m *memory) teachLate(l *engine.Lesson) {
	c := &m.count
	size, left := float64(c.size), float64(c.left)
	pace := max(left, size/12) / seconds(lateRamp)
	if m.refill.bucket() && m.refill.rate > 0 {
		pace = m.refill.rate * max(3*left/size, 0.25)
	}
	// An estimate may be many times the true cost, and most of the quota. While
	// the count stays high, calls must go often enough to show that.
	spare := c.left - c.size/3
	pace = max(pace, m.cost/seconds(engine.StartGap)*2*float64(spare)/size)

	m.teachPace(l, pace, 0, spare)
	l.Pace.Ceiling += c.left // unless a standing pace has its room kept
	l.Pace.Until = max(c.opens, m.now) + 2*recall
	l.KeepRoom, l.MostDebt = !m.justLate, int64(2*m.cost)

	// The provider does not ask for room for the whole estimate, which may be most of the quota.
	excess := max(int64(m.cost)-c.size/3, 0)
	l.Count.Ceiling += excess
	l.Count.Burst += excess
}

// hedge keeps calls whose costs are estimates from claiming the last of a count
// all at once. An estimate may be too low. And if it is too high, its refund
// looks like new room, though the count never held it. So waiting calls get half
// of the room, less a small reserve, and each reply halves what is left.
func (m *memory) hedge(l *engine.Lesson) {
	if room := m.count.supply() - m.total; m.rule.Settles && room > 0 {
		l.Pace.Ceiling -= (room + min(int64(3*m.cost), m.count.size/10)) / 2
		l.MostDebt = plenty
	}
}
