package engine

import "time"

// An ID names a bucket. It is a digest of the rule's name and the key values.
type ID [16]byte

// A Rule is the part of a user's rule that a decision needs. It is immutable.
type Rule struct {
	Name   string
	Limits []Limit
	Slots  int64 // calls allowed in flight; zero is any number
	Shadow bool  // charged when it has room, and never in the way

	// Whole is the bucket whose pause holds all of the rule's buckets. It is
	// zero for a rule that has only one.
	Whole ID

	// Share is one replica's part of the rule, limit for limit, or nil.
	Share *Rule
}

// Limited reports whether the rule declares any limit.
func (r *Rule) Limited() bool { return len(r.Limits) > 0 || r.Slots > 0 }

// TooSmallFor returns the index of a limit that could never admit cost, or -1.
func (r *Rule) TooSmallFor(cost int64) int {
	for i := range r.Limits {
		if limit := &r.Limits[i]; limit.Amount(1, cost) > limit.N {
			return i
		}
	}
	return -1
}

// Divided returns one replica's part of the rule.
func (r *Rule) Divided(replicas int64) *Rule {
	stretch := func(window Micros, over int64) Micros {
		return Micros(min(float64(window)*float64(replicas)/float64(over)+0.999, float64(Forever)))
	}
	part := &Rule{Name: r.Name, Shadow: r.Shadow, Slots: min(max(r.Slots/replicas, 1), r.Slots)}
	for _, l := range r.Limits {
		switch {
		case l.Kind == TokenBucket:
			l.N, l.Window = max(l.N/replicas, 1), stretch(l.Window, 1)
		case l.N >= replicas:
			l.N /= replicas
		default: // less than a call each, so one call in a longer window
			l.N, l.Window = 1, stretch(l.Window, l.N)
			if l.Kind == Calendar {
				l.Kind = Sliding
			}
		}
		part.Limits = append(part.Limits, l)
	}
	return part
}

// Kind is a kind of limit. Its values are part of the stored format.
type Kind byte

// The kinds of limit.
const (
	Fixed       Kind = 'f'
	Sliding     Kind = 's'
	Calendar    Kind = 'c'
	TokenBucket Kind = 't'
	Interval    Kind = 'i'
)

// A Limit is one constraint in time. Kind and Window are its identity.
type Limit struct {
	Kind   Kind
	N      int64  // the most that can be outstanding: n, or a token bucket's burst
	Refill int64  // TokenBucket: tokens per Window
	Window Micros // Calendar: a length that divides a Day, or Month
	Margin Micros
	Even   bool // Sliding: calls are also spaced evenly

	Location *time.Location // Calendar
}

// Span is how long a charge stays in the limit's log. A token bucket keeps a
// charge there only for the margin, after which it starts to refill.
func (l *Limit) Span() Micros {
	if l.Kind == TokenBucket {
		return l.Margin
	}
	return l.Window + l.Margin
}

// Amount is what the limit counts for that many calls of that total cost.
func (l *Limit) Amount(calls, cost int64) int64 {
	if l.Kind == Interval {
		return calls
	}
	return cost
}
