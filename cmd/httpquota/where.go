package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/httpquota/httpquota"
)

// A where picks the buckets in which a visible key has a value.
type where struct {
	key   string // as Key.String spells it
	value string
}

func (w *where) holds(b httpquota.BucketStatus) bool {
	value, ok := b.Values[w.key]
	return ok && value == w.value
}

// narrowedTo returns t for only the buckets that meet the condition of --where,
// and the rules that can have such buckets. Its errors do not quote the
// condition, which may hold a secret.
func (t target) narrowedTo(condition string) (target, error) {
	key, value, ok := strings.Cut(condition, "=")
	switch {
	case !ok:
		return t, errors.New("--where needs KEY=VALUE, as in label:customer=acme")
	case len(t.key) > 0:
		return t, errors.New("KEY and --where both pick buckets: give only one of them")
	}
	var narrowed target
	var others []string
	for _, r := range t.rules {
		for _, visible := range visibleKeys(r) {
			if sameKey(visible.String(), key) {
				narrowed.rules, narrowed.where = append(narrowed.rules, r), &where{visible.String(), value}
				break
			}
			others = append(others, visible.String())
		}
	}
	switch {
	case narrowed.where != nil:
		return narrowed, nil
	case len(others) == 0:
		return t, errors.New("--where needs a visible key: list the key under visible in its rule, or name the bucket with KEY")
	}
	slices.Sort(others)
	return t, fmt.Errorf("--where names a key that is not visible: use one of %.1000s", strings.Join(slices.Compact(others), ", "))
}

// sameKey ignores the case of a header's name, and of no other.
func sameKey(known, typed string) bool {
	return known == typed || strings.HasPrefix(known, "header:") && strings.EqualFold(known, typed)
}
