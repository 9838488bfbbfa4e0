package httpquota

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/httpquota/httpquota/internal/body"
)

// A Measure finds a cost in a body, for a [Rule]'s Estimate or Usage. It may
// find nothing, as when a field is absent. The zero Measure means none.
type Measure struct {
	kind measureKind
	name string // a field's path, or a function's name
	of   []Measure
	fn   func(body []byte) (n int, ok bool)
}

// A measureKind is spelled as in a rules file.
type measureKind string

const (
	measureField measureKind = "field"
	measureText  measureKind = "text_tokens"
	measureSum   measureKind = "sum"
	measureMax   measureKind = "max"
	measureFunc  measureKind = "func"
)

// JSONField measures the number at a path in a JSON body, rounded up. A path
// is names and indexes with dots between them, as in "usage.total_tokens" or
// "items.0.count". It finds nothing if the value is negative or not a number.
func JSONField(path string) Measure { return Measure{kind: measureField, name: path} }

// TextTokens is a rough count of the LLM tokens in a body's text: one for
// every four ASCII characters, and up to one for each other character. It
// leaves out the names of fields, and inline base64 data such as images.
func TextTokens() Measure { return Measure{kind: measureText} }

// SumOf adds up the measures that find something. It finds nothing if none does.
func SumOf(of ...Measure) Measure { return Measure{kind: measureSum, of: slices.Clone(of)} }

// MaxOf is the largest of the measures that find something. It finds nothing
// if none does.
func MaxOf(of ...Measure) Measure { return Measure{kind: measureMax, of: slices.Clone(of)} }

// MeasureFunc measures with f, and appears under name in messages. f gets a
// whole JSON or form body, or the data of one server-sent event that is JSON.
// It must be safe for concurrent use, and must not change or keep body. A
// negative n counts as nothing found, and so does a panic, which is logged.
func MeasureFunc(name string, f func(body []byte) (n int, ok bool)) Measure {
	return Measure{kind: measureFunc, name: name, fn: f}
}

// String describes the measure as a rules file spells it, as in
// "{max: [text_tokens, field:max_tokens]}". It is empty for the zero Measure.
func (m Measure) String() string {
	switch m.kind {
	case measureField, measureFunc:
		return string(m.kind) + ":" + m.name
	case measureSum, measureMax:
		parts := make([]string, len(m.of))
		for i, part := range m.of {
			parts[i] = part.String()
		}
		return fmt.Sprintf("{%s: [%s]}", m.kind, strings.Join(parts, ", "))
	}
	return string(m.kind)
}

func (m Measure) isSet() bool { return m.kind != "" }

// tryFind is find with a panic turned into an error. A Usage may be measured
// when a context ends, on a goroutine where nobody else could recover.
func (m *Measure) tryFind(c body.Content) (n int64, ok bool, err error) {
	if c.Bytes() == nil {
		return 0, false, nil
	}
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v panicked: %v", m, p)
		}
	}()
	n, ok = m.find(c)
	return n, ok, nil
}

// find returns a cost of 0 to maxN, if it finds one.
func (m *Measure) find(c body.Content) (cost int64, ok bool) {
	var n int
	switch m.kind {
	case measureField:
		n, ok = c.Number(m.name)
	case measureText:
		n, ok = c.TextTokens()
	case measureFunc:
		n, ok = m.fn(c.Bytes())
	case measureSum, measureMax:
		for i := range m.of {
			part, found := m.of[i].find(c)
			if m.kind == measureSum {
				part += cost
			}
			cost, ok = max(cost, part), ok || found
		}
		return min(cost, maxN), ok
	}
	if !ok || n < 0 {
		return 0, false
	}
	return min(int64(n), maxN), true
}

// problem says what is wrong with the measure, if anything.
func (m Measure) problem() string {
	switch m.kind {
	case measureField:
		if problem := pathProblem(m.name); problem != "" {
			return fmt.Sprintf("%.128q: %s", m, problem)
		}
	case measureFunc:
		if m.name == "" {
			return "MeasureFunc has no name: give it one, which messages will show"
		}
		if m.fn == nil {
			return fmt.Sprintf("%.128q: the function is nil: pass one that returns the cost", m)
		}
	case measureSum, measureMax:
		if len(m.of) == 0 {
			return fmt.Sprintf("the %s has nothing in it: list at least one measure", m.kind)
		}
		for _, part := range m.of {
			if !part.isSet() {
				return fmt.Sprintf("the %s has a zero Measure in it: make one with JSONField or its like", m.kind)
			}
			if problem := part.problem(); problem != "" {
				return problem
			}
		}
	}
	return ""
}

// pathProblem says what is wrong with the path of a field in a body, if
// anything. It lets through no character that a JSON query language gives a
// meaning to.
func pathProblem(path string) string {
	const fix = "write names and indexes with dots between them, as in messages.0.role"
	if path == "" {
		return "the path is empty: " + fix
	}
	for _, c := range path {
		if !unicode.IsLetter(c) && !unicode.IsDigit(c) && !strings.ContainsRune("._-", c) {
			return fmt.Sprintf("a path cannot have %q in it: %s", c, fix)
		}
	}
	if slices.Contains(strings.Split(path, "."), "") {
		return "the path has a dot with no name beside it: " + fix
	}
	return ""
}
