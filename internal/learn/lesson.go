package learn

import (
	"math"

	"github.com/httpquota/httpquota/internal/engine"
)

// lesson returns what the bucket is to enforce.
func (m *memory) lesson() engine.Lesson {
	var l engine.Lesson
	if m.count.known() {
		m.teachCount(&l)
	}
	searching := m.refusals.repeated && m.search.runs > 0
	switch {
	case searching && m.search.pacing():
		m.teachPace(&l, m.search.pace(m.now), m.search.resume, m.search.held)
	case searching || !m.rule.Limited && l.Pace.Until <= m.now:
		m.start.teach(&l, m.now, m.total)
	}

	resume := max(m.now, m.refusals.ends)
	if m.wary() && l.Pace.PerDay > 0 {
		if resume > m.now {
			// Room that piled up in a pause would go in one burst, so a single call goes first.
			l.Pace.Ceiling, l.Pace.From = m.total, resume-gap(l.Pace.PerDay)
			l.Pace.Until = max(l.Pace.Until, resume+engine.StartGap)
			l.KeepRoom, l.MostDebt = false, 0
		}
		if m.declared <= m.total {
			// The silence that follows is no rest: calls are waiting for the declared limits.
			l.Pace.Until = max(l.Pace.Until, m.now+m.rule.Window+engine.StartGap)
		}
	}
	l.Pace.Until = min(l.Pace.Until, resume+m.rule.MaxPause)
	l.Ends = max(m.now+second, l.Resets, l.Pace.Until, m.refusals.ends+recall, m.count.opens+recall)
	return l
}

// teachCount fills in the count, and the pace that goes with it.
func (m *memory) teachCount(l *engine.Lesson) {
	c := &m.count
	rate := m.refill.rate
	if m.steer.pace > 0 {
		if rate = m.steer.pace; c.refused {
			rate = 0
		}
	}
	l.Resets = c.resets
	l.Count = engine.Allowance{Ceiling: c.supply(), From: c.at, PerDay: perDay(rate), Burst: max(c.size, 1), Until: c.opens}
	switch {
	case rate == 0 && !c.hasReset:
		l.Count.Until = 0
	case rate == 0:
		l.Count.Burst++ // a cost above the whole quota waits for the reset too
		if c.unsure > 0 {
			l.Unsure, l.Count.Until = c.unsure, min(c.opens, c.unsure)
		}
	case c.short() || m.steer.pace > 0:
		// The count is only a brake here, and must not bind for its rounding.
		slack := int64(m.cost + rate*seconds(jitter))
		l.Count.Ceiling += slack
		l.Count.Burst += slack
	}

	// Declared limits that agree with the count know better than it when room returns.
	// In a long window they must agree exactly: what another program spent is gone until the reset.
	shared := rate == 0 && !c.short() && c.left+m.total < m.declared
	trusted := !m.wary() && !m.contradicted() && !shared && c.resetIn <= m.rule.Window+second
	if trusted {
		l.Count.Ceiling = max(l.Count.Ceiling, c.left+c.seen)
		l.Count.Until, l.Unsure = min(l.Count.Until, c.earliest()), 0
	}

	switch {
	case c.chargedLate && m.wary():
		m.teachLate(l)
	case m.steer.pace > 0:
		m.teachPace(l, m.steer.pace, m.steer.restarted, c.size)
	case !m.wary() && (c.short() || trusted && (c.passed || rate > 0)):
	case rate == 0:
		m.teachProbe(l)
		m.hedge(l)
	case m.wary() || m.contradicted():
		if m.teachRefill(l); !m.refill.gentle {
			m.hedge(l)
		}
	}
}

// teachProbe lets waiting calls spend the count at once. When it lapses, they go
// one at a time until a reply tells of the new window.
func (m *memory) teachProbe(l *engine.Lesson) {
	every := max(2*m.count.trip, second)
	first := l.Count.Until
	if first <= m.now {
		first = m.now + every
	}
	l.Pace = l.Count
	l.Pace.PerDay = perDay(1 / seconds(every))
	l.Pace.From = first - gap(l.Pace.PerDay)
	l.Pace.Until = max(m.count.opens, first) + engine.StartGap

	// The last reset left part of the quota spent. That is either another
	// program or an old window that fades, and only calls made apart can tell.
	c := &m.count
	apart := max(second+second/4, micros(4*m.cost*seconds(c.span)/float64(max(c.size, 1))))
	if c.carried && c.at+apart < c.earliest() && c.supply() > m.total {
		l.Pace.Ceiling -= int64(probes * m.cost)
		l.Pace.PerDay, l.Pace.From = max(perDay(1/seconds(apart)), 1), c.at
	}
}

// teachRefill keeps waiting calls a reserve short of a count that refills.
func (m *memory) teachRefill(l *engine.Lesson) {
	c, f := &m.count, &m.refill
	size := float64(c.size)
	room := min(float64(c.supply()-m.total)+f.rate*seconds(m.now-c.at), size)
	reserve := max(min(f.reserve, size-m.cost), 0)

	// A bucket loses nothing by being kept a third full, once it has run dry.
	// Steering gently towards that rides out other programs and wrong estimates.
	was := f.gentle
	if f.gentle = f.bucket() && size >= 8*m.cost && (was || room < reserve+m.cost); f.gentle {
		m.teachPace(l, f.rate*(0.25+2.25*max(room, 0)/max(size, 1)), 0, c.size)
		l.MostDebt = int64(min(2*m.cost, 3*f.rate)) // the reserve pays for the rest of a large call
		if !was {
			l.Pace.Ceiling, l.KeepRoom = m.total+int64(max(room-size/3, 0)), false
		}
	} else {
		whole, part := math.Modf(reserve)
		l.Pace, l.Learned, l.MostDebt = l.Count, l.Count.PerDay, plenty
		l.Pace.Ceiling -= int64(whole)
		l.Pace.From += micros(part / f.rate)
	}
	l.Pace.Until = max(c.opens, m.now) + 2*recall
}

// teachPace spreads waiting calls evenly. They start at resume with no room,
// and up to burst piles up while they do not use it.
func (m *memory) teachPace(l *engine.Lesson, pace float64, resume engine.Micros, burst int64) {
	from := max(resume, m.now)
	l.Pace = engine.Allowance{
		Ceiling: m.total, From: from, PerDay: max(perDay(pace), 1), Burst: max(burst, 1),
		Until: from + min(max(recall, micros(3*m.cost/pace)), 4*recall),
	}
	l.Learned = l.Pace.PerDay
	l.KeepRoom, l.MostDebt = m.now > resume, 0
	if l.KeepRoom {
		l.MostDebt = int64(min(4*m.cost+2*pace, plenty/2)) // calls that cannot wait may run it up
	}
}

func seconds(d engine.Micros) float64 { return float64(d) / float64(second) }

func micros(s float64) engine.Micros {
	return engine.Micros(min(s, seconds(engine.Forever)) * float64(second))
}

func perDay(rate float64) int64 { return int64(math.Round(min(rate*seconds(engine.Day), 1<<52))) }

// gap returns the time in which an allowance gains one unit.
func gap(perDay int64) engine.Micros {
	n := engine.Micros(max(perDay, 1))
	return (engine.Day + n - 1) / n
}
