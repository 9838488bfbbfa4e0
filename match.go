package httpquota

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/httpquota/httpquota/internal/pattern"
)

// A ruleset is a Config that has been checked and prepared. It never changes.
type ruleset struct {
	Config
	version uint64
	rules   []*rule
	byName  map[string]*rule

	// One pass over patterns finds all that match. They are in order of rule,
	// and in a rule: Match, Except, Costs.
	patterns *pattern.Set
	roles    []patternRole
}

type patternRole struct {
	rule *rule
	nth  int // among the rule's patterns
}

// compile takes over from old, which may be nil, whatever stays the same.
func compile(cfg Config, old *ruleset) (*ruleset, error) {
	v := &validator{rule: -1}
	cfg.validate(v)
	if len(cfg.Rules) > maxRules {
		v.fail("Rules", "has %d rules: use at most %d, and Per for tenants that have the same limits", len(cfg.Rules), maxRules)
		return nil, v.err()
	}
	set := &ruleset{Config: cfg.withDefaults(), byName: make(map[string]*rule)}
	set.Rules = nil
	var patterns []*pattern.Pattern
	for i, given := range cfg.Rules {
		v.rule, v.ruleName = i, given.Name
		r := compileRule(given, &cfg, old, v)
		if r.Name != "" && set.byName[r.Name] != nil {
			v.fail("Name", "is a duplicate: rename one rule, or list both patterns in one rule's Match to share its limits")
		}
		set.rules, set.byName[r.Name] = append(set.rules, r), r
		for nth, p := range slices.Concat(r.match, r.except, r.costs) {
			patterns, set.roles = append(patterns, p), append(set.roles, patternRole{r, nth})
		}
	}
	for i, r := range set.rules {
		v.rule, v.ruleName = i, r.Name
		r.checkTargets(set, v)
	}
	if err := v.err(); err != nil {
		return nil, err
	}
	set.patterns = pattern.NewSet(patterns)
	return set, nil
}

func (s *ruleset) rule(name string) (*rule, error) {
	if r := s.byName[name]; r != nil {
		return r, nil
	}
	return nil, invalidCall("there is no rule named %.128q; the rules are %.256q", name, s.names())
}

func (s *ruleset) names() string { return strings.Join(slices.Sorted(maps.Keys(s.byName)), ", ") }

// A match is a rule that applies to a call, and what the call costs there.
type match struct {
	rule *rule
	cost int
}

// match appends the rules that apply to a request.
func (s *ruleset) match(found []match, req *http.Request, opts *options) []match {
	hits := s.patterns.Match(make([]int, 0, 16), req.Method, req.URL)
	for len(hits) > 0 {
		r := s.roles[hits[0]].rule
		applies, cost := false, -1
		for ; len(hits) > 0 && s.roles[hits[0]].rule == r; hits = hits[1:] {
			switch nth := s.roles[hits[0]].nth - len(r.match); {
			case nth < 0:
				applies = true
			case nth < len(r.except):
				applies = false
			case cost < 0:
				cost = r.Costs[nth-len(r.except)].N
			}
		}
		if cost < 0 {
			cost = 1
		}
		if applies && r.missingLabel(opts) == "" {
			found = append(found, match{r, cost})
		}
	}
	return found
}

// named appends the rules that apply to Acquire. For a call that is already
// waiting, it passes over a rule that an Update has removed.
func (s *ruleset) named(found []match, names []string, opts *options, waiting bool) ([]match, error) {
	if len(names) == 0 {
		return nil, invalidCall("Acquire needs the name of at least one rule")
	}
	for _, name := range names {
		r, err := s.rule(name)
		if err != nil && waiting {
			continue
		} else if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(r.Per, func(k Key) bool { return k.source != fromLabel }); i >= 0 {
			return nil, invalidCall("rule %q is partitioned by %q, which needs a request: Acquire works only with ByLabel", name, r.Per[i])
		}
		if m := (match{r, 1}); r.missingLabel(opts) == "" && !slices.Contains(found, m) {
			found = append(found, m)
		}
	}
	return found, nil
}

// missingLabel returns the first name in When, by the alphabet, whose label the call lacks.
func (r *rule) missingLabel(opts *options) string {
	for _, name := range r.labels {
		if opts.labels[name] != r.When[name] {
			return name
		}
	}
	return ""
}
