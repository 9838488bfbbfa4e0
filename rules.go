package httpquota

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/pattern"
)

// A Rule describes one of a provider's rate limits: which calls count, and how
// many may go. A Name and a Match are enough. A rule counts one unit, so requests
// and LLM tokens are two rules.
//
// If you change a rule's Name or Per, or a limit's kind or window, counting starts
// afresh there. Any other change, such as to n, keeps what was spent.
type Rule struct {
	// Name is required and unique.
	Name string

	// Match lists the patterns of the calls that share the rule's limits; see
	// the package documentation. A rule with none is reached only by Acquire.
	Match []string

	// Except lists patterns to leave out of Match.
	Except []string

	// When lists labels that the call must carry, from [WithLabel]. An empty value
	// matches the calls that do not have that label.
	When map[string]string

	// Per counts each token, shop or user apart: each combination of these keys'
	// values gets a bucket of its own. With none, all calls share one.
	Per []Key

	// Limits all apply, to each bucket. Replies can slow the rule below them, but
	// never raise them. With none, it learns the provider's limit. At most 8.
	Limits []Limit

	// Overrides give some buckets other limits. [WithLimits] beats them.
	Overrides []Override

	// Costs give a call the cost of the first that matches, and otherwise 1.
	// [WithCost] overrides them.
	Costs []Cost

	// Estimate gives a call its cost from the request's body. WithCost beats it,
	// and Costs apply when it finds nothing. It is cut to what the limits can hold.
	Estimate Measure

	// Usage settles a call's true cost from the response's body, once the caller
	// has read that. The body is JSON, or server-sent events, of which the last
	// with a figure wins. One that is cut short can only raise the cost.
	Usage Measure

	// FairBy makes a replica's waiters take turns by this key's value, in
	// proportion to [WithWeight] and counting cost, so that one customer's
	// batch does not hold up the others. Priority still comes first.
	FairBy Key

	// Mode and MaxWait apply to a call while this rule has no room for it. Zero
	// inherits the Config's.
	Mode    Mode
	MaxWait time.Duration

	// Margin is extra time for which each call is counted, so that a slow call and
	// a later quick one do not reach the provider in one window. Raise it if you get
	// rare 429s when the network is slow. Zero is 5% of each window, kept within
	// 50-500 ms and a quarter of the window, or less for a [TokenBucket] with a
	// small burst. Negative is none.
	Margin time.Duration

	// Shadow is for trying a limit in production. The rule counts and reports, but
	// never holds a call back. It does not count the calls that it would have refused.
	Shadow bool

	// NoFeedback keeps the provider's replies from this rule. Set it on a rule
	// that is your own policy.
	//
	// One of a call's rules takes its reply as usual: the status, Retry-After, and
	// a count that no rule follows. That is the one with the most Per keys, and
	// then the last listed, among those with neither NoFeedback nor Shadow.
	NoFeedback bool

	// Follow names the header that reports this rule's count, in this rule's unit,
	// such as "X-RateLimit-Remaining-Tokens". The rule then hears every reply to its
	// calls, but unless it takes the reply as usual, it takes only that count.
	Follow string

	// Replies give verdicts without a Feedback function. The first that matches
	// decides. A rule with any hears every reply to its calls. At most 64.
	Replies []ReplyCase

	// Feedback, if set, judges each reply that the rule hears and none of Replies matches.
	Feedback func(*Reply) Verdict
}

// A Cost is what the calls that match a pattern spend. Zero is free.
type Cost struct {
	Match string
	N     int
}

// A rule is a Rule that has been checked and prepared. Only its logs change.
type rule struct {
	Rule
	match, except, costs []*pattern.Pattern

	labels []string // the names in When, sorted

	quotas    *quotaMaker
	own       *quota // of Limits
	overrides *overrideTree

	seed  []byte    // what a bucket's digest starts with
	sole  engine.ID // the bucket, if Per is empty
	whole engine.ID // otherwise, the bucket that holds a pause of the whole rule

	lastBucket atomic.Pointer[hashed]

	redirects bool // its verdicts may name another rule

	logs ruleLogs
}

func compileRule(given Rule, cfg *Config, old *ruleset, v *validator) *rule {
	r := &rule{Rule: given, labels: slices.Sorted(maps.Keys(given.When))}
	r.Per, r.Limits, r.Costs, r.When = slices.Clone(r.Per), slices.Clone(r.Limits), slices.Clone(r.Costs), maps.Clone(r.When)
	r.Match, r.Except = slices.Clone(r.Match), slices.Clone(r.Except)
	r.validate(v)
	r.compilePatterns(v)
	r.compileKeys(v)
	r.compileReplies(v)

	r.quotas = &quotaMaker{quotaTraits: quotaTraits{name: r.Name, whole: r.whole, shadow: r.Shadow, margin: min(r.Margin, maxMargin)}}
	if cfg.OnStoreError == LocalShare {
		r.quotas.replicas = max(cfg.Replicas, 0)
	}
	if old != nil && old.byName[r.Name] != nil && old.byName[r.Name].quotas.quotaTraits == r.quotas.quotaTraits {
		r.quotas = old.byName[r.Name].quotas
	}
	valid := true
	for i, problem := range limitProblems(r.Limits) {
		v.failAt("Limits", i, "%s", problem)
		valid = false
	}
	if valid {
		r.own = r.quotas.quota(r.Limits)
	}
	r.compileOverrides(v)
	return r
}

func (r *rule) validate(v *validator) {
	if r.Name == "" {
		v.fail("Name", "is empty: give the rule a name, which its counters are stored under")
	}
	v.name("Name", r.Name)
	v.mode(r.Mode)
	v.notNegative("MaxWait", r.MaxWait)
	if r.Margin > maxMargin {
		v.fail("Margin", "%v is too long: use at most %s", r.Margin, brief(maxMargin))
	}
	if _, ok := r.When[""]; ok {
		v.fail("When", "has a label with no name: name it as in WithLabel")
	}
	r.validateMeasure(v, "Estimate", r.Estimate)
	r.validateMeasure(v, "Usage", r.Usage)
	if r.NoFeedback && r.Feedback != nil {
		v.fail("Feedback", "would never be called: remove it or NoFeedback")
	}
	if r.NoFeedback && len(r.Limits) == 0 {
		v.fail("Limits", "is empty and feedback is off, so nothing is limited: add a limit, or turn feedback on")
	}
}

func (r *rule) validateMeasure(v *validator, field string, m Measure) {
	if problem := m.problem(); problem != "" {
		v.fail(field, "%s", problem)
	} else if m.isSet() && len(r.Match) == 0 {
		v.fail(field, "needs a body, and the rule matches no request: add a Match pattern, or use WithCost and a Meter")
	}
}

func (r *rule) compilePatterns(v *validator) {
	parse := func(field string, i int, text string) *pattern.Pattern {
		p, err := pattern.Parse(text)
		if err != nil {
			v.failAt(field, i, "%.128q: %v", text, err)
		} else if len(r.Match) == 0 {
			v.failAt(field, i, "%.128q has no effect on a rule that matches no calls: add a Match pattern", text)
		}
		return p
	}
	for i, text := range r.Match {
		r.match = append(r.match, parse("Match", i, text))
	}
	for i, text := range r.Except {
		r.except = append(r.except, parse("Except", i, text))
	}
	for i, cost := range r.Costs {
		r.costs = append(r.costs, parse("Costs", i, cost.Match))
		if cost.N < 0 || cost.N > maxN {
			v.failAt("Costs", i, "the cost is %d: use 0, which is free, to %d", cost.N, maxN)
		}
	}
}
