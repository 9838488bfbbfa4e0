package httpquota

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/httpquota/httpquota/internal/pattern"
)

// An Explanation says what one rule makes of a request.
type Explanation struct {
	Rule    string
	Applies bool

	// Why says, to a person, why the rule does not apply.
	Why string

	// The rest are set if the rule applies.
	Cost         int
	BucketID     string // as in [BucketStatus]
	MissingKeys  []Key  // those of Per for which the request has no value
	GetsFeedback bool   // this rule takes the provider's reply as usual

	// Limits are the bucket's, if an override or WithLimits replaces the rule's.
	Limits []Limit
}

// Explain says what each rule, in order, makes of a request and its context.
// It spends nothing and does no I/O, and takes no notice of Disabled or
// WithBypass. It fails if the call would, for a mistake such as an unknown
// rule in WithCost.
//
// It does read the request's body if a rule needs that. The request can still be
// sent: a body that was not in memory is replaced by one with the same bytes.
func (l *Limiter) Explain(req *http.Request) ([]Explanation, error) {
	if req.URL == nil {
		return nil, errNoURL
	}
	set, opts := l.rules.Load(), optionsFrom(req.Context())
	notes := explainNotes{missing: make(map[*rule][]Key), skips: make(map[*rule]error)}
	p := planner{set: set, ctx: req.Context(), opts: opts, req: req, notes: notes}
	if err := set.check(opts); err != nil {
		return nil, err
	}
	c, err := p.call(set.match(nil, req, opts))
	if replay := p.body.Replay(); replay != nil {
		req.Body = replay
	}
	if err != nil {
		return nil, err
	}
	explanations := make([]Explanation, len(set.rules))
	for n, r := range set.rules {
		e := Explanation{Rule: r.Name}
		if i := slices.IndexFunc(c.claims, func(cl claim) bool { return cl.rule == r }); i >= 0 {
			charge := c.take.Charges[i]
			e.Applies, e.Cost, e.BucketID = true, int(charge.Cost), hex.EncodeToString(charge.ID[:])
			e.MissingKeys, e.GetsFeedback = notes.missing[r], i == c.usual
			if q := c.claims[i].quota; q != r.own {
				e.Limits = slices.Clone(q.limits)
			}
		} else if err := notes.skips[r]; err != nil {
			e.Why = err.Error()
		} else {
			e.Why = r.whyNot(req, opts)
		}
		explanations[n] = e
	}
	return explanations, nil
}

// explainNotes keeps what a real call would log.
type explainNotes struct {
	missing map[*rule][]Key
	skips   map[*rule]error
}

func (n explainNotes) missingKey(_ context.Context, r *rule, k Key) {
	n.missing[r] = append(n.missing[r], k)
}

// unreadableRequest notes that the rule's keys in the body have no value.
func (n explainNotes) unreadableRequest(ctx context.Context, r *rule, _ error) {
	for _, k := range r.Per {
		if k.source == fromBody && !slices.ContainsFunc(n.missing[r], func(seen Key) bool { return seen.String() == k.String() }) {
			n.missingKey(ctx, r, k)
		}
	}
}

func (n explainNotes) skipped(_ context.Context, r *rule, err error) { n.skips[r] = err }

func (r *rule) whyNot(req *http.Request, opts *options) string {
	if len(r.match) == 0 {
		return "it has no patterns, so only Acquire reaches it"
	}
	matches := func(p *pattern.Pattern) bool { return p.Match(req.Method, req.URL) }
	if !slices.ContainsFunc(r.match, matches) {
		var misses []string
		for _, p := range r.match {
			misses = append(misses, fmt.Sprintf("%q: %s", p, p.Mismatch(req.Method, req.URL)))
		}
		return strings.Join(misses, "; ")
	}
	if i := slices.IndexFunc(r.except, matches); i >= 0 {
		return fmt.Sprintf("it makes an exception of %q", r.except[i])
	}
	label := r.missingLabel(opts)
	return fmt.Sprintf("the call lacks the label %q with the value %q", label, r.When[label])
}

// String describes the verdict to a person, as in "pause 1m, on rule app".
func (v Verdict) String() string {
	var parts []string
	switch {
	case v.ignore:
		parts = append(parts, "ignore")
	case v.pause && v.duration > 0:
		parts = append(parts, "pause "+brief(v.duration))
	case v.pause:
		parts = append(parts, "back off")
	}
	switch {
	case v.hasCount && v.resetIn > 0:
		parts = append(parts, fmt.Sprintf("%d left for %s", v.remaining, brief(v.resetIn)))
	case v.hasCount:
		parts = append(parts, fmt.Sprintf("%d left until the window ends", v.remaining))
	}
	if v.hasCost {
		parts = append(parts, fmt.Sprint("cost ", v.cost))
	}
	if v.on != "" {
		parts = append(parts, "on rule "+v.on)
	}
	return cmp.Or(strings.Join(parts, ", "), "as usual")
}
