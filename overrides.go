package httpquota

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// An Override gives some of a [Rule]'s buckets other limits, as for a customer
// on a larger plan.
//
// An exact value beats a prefix, and a longer prefix beats a shorter. With
// several keys, the first at which two overrides differ decides.
type Override struct {
	// Values has one value for each of the rule's Per. A trailing * matches any
	// rest, and \* is a plain star. They appear in no error unless their key is visible.
	Values []string

	// Limits replace the rule's.
	Limits []Limit
}

// An overrideTree finds the override for a bucket's values, one key at each level.
type overrideTree struct {
	quota    *quota // at a leaf
	index    int    // of that override
	exact    map[string]*overrideTree
	prefixes map[string]*overrideTree
	lengths  []int // of the prefixes, in order
}

func (t *overrideTree) find(values []string) *quota {
	if t == nil {
		return nil
	}
	if len(values) == 0 {
		return t.quota
	}
	value, rest := values[0], values[1:]
	if q := t.exact[value].find(rest); q != nil {
		return q
	}
	for _, n := range slices.Backward(t.lengths) {
		if n <= len(value) {
			if q := t.prefixes[value[:n]].find(rest); q != nil {
				return q
			}
		}
	}
	return nil
}

// branch returns the subtree for a value or a prefix, which it adds if need be.
func (t *overrideTree) branch(text string, prefix bool) *overrideTree {
	branches := &t.exact
	if prefix {
		branches = &t.prefixes
		if i, found := slices.BinarySearch(t.lengths, len(text)); !found {
			t.lengths = slices.Insert(t.lengths, i, len(text))
		}
	}
	if *branches == nil {
		*branches = make(map[string]*overrideTree)
	}
	if (*branches)[text] == nil {
		(*branches)[text] = new(overrideTree)
	}
	return (*branches)[text]
}

var errInnerStar = errors.New(`has a * before its end: only a trailing * is a wildcard, and \* is a plain star`)

func parseOverrideValue(value string) (text string, prefix bool, err error) {
	if len(value) > maxKeyValue {
		return "", false, fmt.Errorf("is %d bytes long: use at most %d", len(value), maxKeyValue)
	}
	if prefix = strings.HasSuffix(value, "*") && !strings.HasSuffix(value, `\*`); prefix {
		value = value[:len(value)-1]
	}
	if strings.Count(value, "*") > strings.Count(value, `\*`) {
		return "", false, errInnerStar
	}
	return strings.ReplaceAll(value, `\*`, "*"), prefix, nil
}

func (r *rule) compileOverrides(v *validator) {
	overrides := r.Overrides
	switch r.Overrides = nil; {
	case len(overrides) == 0:
	case len(r.Per) == 0:
		v.fail("Overrides", "needs buckets to choose from, and the rule has one: add the keys to Per")
	case len(overrides) > maxOverrides:
		v.fail("Overrides", "has %d overrides: use at most %d, or WithLimits", len(overrides), maxOverrides)
	default:
		r.overrides = new(overrideTree)
		for i, before := 0, len(v.errs); i < len(overrides) && len(v.errs) < before+maxOverrideErrors; i++ {
			if problem := r.addOverride(i, overrides[i]); problem != "" {
				v.failAt("Overrides", i, "%s", problem)
			}
		}
	}
}

// addOverride says what is wrong with the override, if anything.
func (r *rule) addOverride(index int, o Override) (problem string) {
	if len(o.Values) != len(r.Per) {
		return fmt.Sprintf("has %d values: give %d, one for each of %q", len(o.Values), len(r.Per), r.Per)
	}
	if problem := ownLimitsProblem(o.Limits); problem != "" {
		return problem
	}
	leaf := r.overrides
	for i, value := range o.Values {
		text, prefix, err := parseOverrideValue(value)
		if err != nil {
			return fmt.Sprintf("the value for %.128q %v", r.Per[i], err)
		}
		leaf = leaf.branch(text, prefix)
	}
	if leaf.quota != nil {
		return fmt.Sprintf("is a duplicate of Overrides[%d]: keep one", leaf.index)
	}
	leaf.quota, leaf.index = r.quotas.quota(o.Limits), index
	return ""
}

// ownLimitsProblem says what is wrong with limits that are to replace a rule's, if anything.
func ownLimitsProblem(limits []Limit) string {
	if len(limits) == 0 {
		return "has no limits, so nothing would be limited: give at least one"
	}
	for i, problem := range limitProblems(limits) {
		if i < 0 {
			return problem
		}
		return fmt.Sprintf("limit %d of %d: %s", i+1, len(limits), problem)
	}
	return ""
}

// quotaFor returns the limits of the bucket with those values, and whether they came from WithLimits.
func (r *rule) quotaFor(values []string, opts *options) (q *quota, given bool, err error) {
	if own, ok := opts.limits[r.Name]; ok {
		if own.problem != "" {
			return nil, false, invalidCall("WithLimits for rule %q: %s", r.Name, own.problem)
		}
		return r.quotas.quota(own.limits), true, nil
	}
	if q := r.overrides.find(values); q != nil {
		return q, false, nil
	}
	return r.own, false, nil
}
