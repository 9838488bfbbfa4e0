package httpquota

import (
	"maps"
	"reflect"
	"slices"

	"github.com/httpquota/httpquota/internal/engine"
)

// changedSince returns a test of whether a waiting call with some charge, made
// under old, must be matched again. When in doubt, it must.
func (s *ruleset) changedSince(old *ruleset) func(engine.Charge) bool {
	sameCalls := func(a, b *rule) bool {
		return a.Name == b.Name && slices.Equal(a.Match, b.Match) && slices.Equal(a.Except, b.Except) && maps.Equal(a.When, b.When)
	}
	if s.Mode != old.Mode || s.MaxWait != old.MaxWait || s.MaxPause != old.MaxPause || s.Disabled != old.Disabled ||
		!slices.EqualFunc(s.rules, old.rules, sameCalls) {
		return func(engine.Charge) bool { return true }
	}
	changed := make(map[string]bool)
	for i, r := range s.rules {
		if !r.same(old.rules[i]) {
			changed[r.Name] = true
		}
	}
	return func(c engine.Charge) bool { return changed[c.Rule.Name] }
}

// same reports whether two rules surely treat a call alike. Functions cannot be
// compared, and overrides would take too long.
func (r *rule) same(other *rule) bool {
	a, b := r.Rule, other.Rule
	a.Limits, b.Limits = nil, nil // equal limits have the same quota
	return r.own == other.own && r.overrides == nil && other.overrides == nil && reflect.DeepEqual(a, b)
}
