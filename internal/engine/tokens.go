package engine

import "math"

// timeFor returns how long amount takes at n for each period. Products can pass
// 2^63, so it uses the same doubles as the script.
func timeFor(amount int64, period Micros, n int64) Micros {
	return Micros(min(math.Ceil(float64(amount)*float64(period)/float64(n)), float64(Forever)))
}

// owe turns a charge that has left the log into a debt, which starts to refill.
func (l *ledger) owe(limit *Limit, expired Micros, amount int64) {
	l.refill(limit, expired)
	if l.debt == 0 {
		l.refilled = expired
	}
	l.debt += amount
}

// refill credits whole tokens only, and keeps the rest of the time for later.
func (l *ledger) refill(limit *Limit, now Micros) {
	gained := math.Floor(float64(max(now-l.refilled, 0)) * float64(limit.Refill) / float64(limit.Window))
	if gained >= float64(l.debt) {
		if l.debt > 0 { // only the calls that are still in the log can now be refunded
			l.from = max(l.from, now-limit.Span())
		}
		l.debt = 0
		return
	}
	l.debt -= int64(gained)
	l.refilled += timeFor(int64(gained), limit.Window, limit.Refill)
}

// refilledBy returns when short tokens will have come back.
func (l *ledger) refilledBy(limit *Limit, now Micros, short int64) Micros {
	start, debt := l.refilled, l.debt
	if debt == 0 {
		start = now
	}
	for _, e := range l.log {
		if debt >= short {
			break
		}
		if start+timeFor(debt, limit.Window, limit.Refill) <= e.expires { // the refill runs dry first
			start, short, debt = e.expires, short-debt, 0
		}
		debt += e.amount
	}
	return start + timeFor(short, limit.Window, limit.Refill)
}
