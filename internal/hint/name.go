package hint

import "strings"

// A role is what a header's value tells about its quota.
type role uint8

const (
	roleStructured role = iota // whole quotas, if it parses as a structured field
	roleRemaining
	roleLimit

	// Resets, best first. Reset-After leads because it needs no clock.
	roleResetAfter
	roleReset
	roleResetTime
)

func (r role) isReset() bool { return r >= roleResetAfter }

// A unit is what a reset header's name says that its number is in.
type unit uint8

const (
	unstated unit = iota
	inSeconds
	inMillis
)

// A family is the text on either side of the role in a header's name. A count
// and a reset belong together when their families are equal.
type family struct{ before, after string }

func (fam family) equal(other family) bool {
	return is(fam.before, other.before) && is(fam.after, other.after)
}

// A name is what a header's key says about its value.
type name struct {
	family family
	marked int // where the marker ends in family.before
	role   role
	unit   unit
	calls  bool // the count is of calls
}

// qualifiers returns the family without the words up to its marker.
func (n name) qualifiers() family { return family{n.family.before[n.marked:], n.family.after} }

// nameOf is parseName, but looks up the names that most responses carry.
func nameOf(key string) (name, bool) {
	if n, ok := commonNames[key]; ok {
		return n, true
	}
	return parseName(key)
}

var commonNames = func() map[string]name {
	names := make(map[string]name)
	for _, marker := range []string{"X-Ratelimit-", "X-Rate-Limit-", "Ratelimit-"} {
		for _, role := range []string{"Limit", "Remaining", "Reset", "Used", "Resource"} {
			for _, unit := range []string{"", "-Requests", "-Tokens"} {
				if n, ok := parseName(marker + role + unit); ok {
					names[marker+role+unit] = n
				}
			}
		}
	}
	return names
}()

// parseName reports whether key may describe a quota, and how. It does not
// allocate. A key is words joined by hyphens, in any case:
//
//	key    = {word} marker {qualifier} [role {qualifier}]
//	marker = "ratelimit" | "rate-limit" | "limit" period
//	role   = "remaining" | "limit" | "reset" ["s"] ["after" | "in" | "at" | "time" | ...] [unit]
//
// The words of a reset may also run together, as in "ResetAt". The marker keeps
// out the likes of X-Password-Reset.
func parseName(key string) (n name, ok bool) {
	qualifiers, ok := cutMarker(key)
	if !ok {
		return name{}, false
	}
	calls, marked := !hasWord(key, otherUnits), len(key)-len(qualifiers)

	for rest := qualifiers; rest != ""; {
		before := key[:len(key)-len(rest)]
		if n.role, n.unit, rest = cutRole(rest); n.role == roleStructured {
			continue
		}
		if n.role == roleLimit && hasRole(rest) {
			continue // a qualifier after all, as in RateLimit-Limit-Reset
		}
		if n.role.isReset() && hasWord(rest, windowLengths) {
			return name{}, false
		}
		n.family, n.marked = family{before, rest}, marked
		// A qualifier that we do not know may be a unit.
		n.calls = calls && meansCalls(before[marked:]) && meansCalls(rest)
		return n, true
	}
	return name{calls: calls}, !hasWord(qualifiers, policyWords)
}

// The vocabulary of header names.
var (
	callWords = []string{
		"request", "requests", "req", "call", "calls",
		// Whose calls they are.
		"account", "api", "app", "burst", "client", "endpoint", "global", "ip", "org", "user",
	}
	otherUnits    = []string{"token", "tokens", "byte", "bytes", "points", "cost"}
	windowLengths = []string{"interval", "period", "window"}
	millisWords   = []string{"ms", "millis", "milliseconds"}
	secondsWords  = []string{"secs", "seconds"}
	policyWords   = []string{"policy"} // what is allowed, not what is left
)

// mentionsLimit reports whether key contains "limit" in any case. Every marker
// does, so this quick test spares ordinary headers the parser.
func mentionsLimit(key string) bool {
	const lower = 'a' - 'A'
	for i := 2; i < len(key)-2; i++ {
		if key[i]|lower == 'm' && is(key[i-2:i+3], "limit") {
			return true
		}
	}
	return false
}

// cutMarker returns the words of key that follow its marker.
func cutMarker(key string) (rest string, ok bool) {
	var previous, word string
	for rest = key; rest != ""; previous = word {
		word, rest = nextWord(rest)
		switch {
		case is(word, "beta"):
			return "", false // a preview of limits that are not yet enforced
		case is(word, "ratelimit"):
			return rest, true
		case is(word, "limit"):
			if next, _ := nextWord(rest); is(previous, "rate") || isPeriod(next) {
				return rest, true
			}
		}
	}
	return "", false
}

// cutRole cuts a role from the front of words. If there is none it cuts one
// word and returns roleStructured.
func cutRole(words string) (role, unit, string) {
	word, rest := nextWord(words)
	switch {
	case is(word, "remaining"):
		return roleRemaining, unstated, rest
	case is(word, "limit"):
		return roleLimit, unstated, rest
	case hasPrefix(word, "reset"):
		// The "s" may be the plural's, or the start of a unit.
		for _, stem := range []string{"reset", "resets"} {
			if !hasPrefix(word, stem) {
				continue
			}
			if r, u, rest, ok := cutReset(words[len(stem):]); ok {
				return r, u, rest
			}
		}
	}
	return roleStructured, unstated, rest
}

// cutReset reads the text after "reset" in a name. It reports false if that
// makes another word of it, such as "resettable".
func cutReset(text string) (r role, u unit, rest string, ok bool) {
	r = roleReset
	if text, ok = cutPart(text, "after", "in"); ok {
		r = roleResetAfter
	} else if text, ok = cutPart(text, "timestamp", "time", "at", "date", "epoch"); ok {
		r = roleResetTime
	}
	if text, ok = cutPart(text, millisWords...); ok {
		u = inMillis
	} else if text, ok = cutPart(text, secondsWords...); ok {
		u = inSeconds
	}
	rest, ok = strings.CutPrefix(text, "-")
	return r, u, rest, ok || rest == ""
}

// cutPart cuts one of the choices from text, with the hyphen before it if there
// is one. The choice must end its word, or have only a unit after it.
func cutPart(text string, choices ...string) (rest string, ok bool) {
	part := strings.TrimPrefix(text, "-")
	for _, choice := range choices {
		if !hasPrefix(part, choice) {
			continue
		}
		rest = part[len(choice):]
		if tail, _ := nextWord(rest); tail == "" || isAny(tail, millisWords) || isAny(tail, secondsWords) {
			return rest, true
		}
	}
	return text, false
}

func hasRole(words string) bool {
	for words != "" {
		var r role
		if r, _, words = cutRole(words); r != roleStructured {
			return true
		}
	}
	return false
}

// meansCalls reports whether each of the words names calls, a caller or a period.
func meansCalls(words string) bool {
	for words != "" {
		var word string
		if word, words = nextWord(words); !isAny(word, callWords) && !isPeriod(word) {
			return false
		}
	}
	return true
}
