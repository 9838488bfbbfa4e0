package quotafile

import (
	"cmp"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/httpquota/httpquota"
)

var (
	parseMode   = oneOf(map[string]httpquota.Mode{"fail-fast": httpquota.FailFast, "wait": httpquota.Wait})
	parsePolicy = oneOf(map[string]httpquota.StorePolicy{"deny": httpquota.Deny, "allow": httpquota.Allow, "local-share": httpquota.LocalShare})
	parseSwitch = oneOf(map[string]bool{"true": true, "yes": true, "on": true, "false": false, "no": false, "off": false})
)

func (d *decoder) config(f field) httpquota.Config {
	var cfg httpquota.Config
	lines := d.fill(f, form{
		"$schema":        scalar(d, new(string), parseText), // for editors
		"mode":           scalar(d, &cfg.Mode, parseMode),
		"max_wait":       scalar(d, &cfg.MaxWait, setting(parseDuration)),
		"max_waiters":    scalar(d, &cfg.MaxWaiters, setting(parseCount)),
		"max_pause":      scalar(d, &cfg.MaxPause, setting(parseDuration)),
		"disabled":       scalar(d, &cfg.Disabled, parseSwitch),
		"namespace":      scalar(d, &cfg.Namespace, parseText),
		"on_store_error": scalar(d, &cfg.OnStoreError, parsePolicy),
		"replicas":       scalar(d, &cfg.Replicas, setting(parseCount)),
		"store_timeout":  scalar(d, &cfg.StoreTimeout, setting(parseDuration)),
		"rules": func(f field) {
			for item := range d.items(f) {
				cfg.Rules = append(cfg.Rules, d.rule(len(cfg.Rules), item))
			}
		},
	})
	switch {
	case lines == nil:
	case len(cfg.Rules) == 0:
		d.fail(cmp.Or(lines["rules"], f.line), "there are no rules: list at least one under rules")
	case cfg.OnStoreError == httpquota.LocalShare && cfg.Replicas == 0:
		d.fail(lines["on_store_error"], "local-share needs replicas: add the number of replicas that share the quota")
	}
	d.locate(noRule, f.line, lines)
	return cfg
}

func (d *decoder) rule(index int, f field) httpquota.Rule {
	var r httpquota.Rule
	feedback := true
	lines := d.fill(f, form{
		"name":     scalar(d, &r.Name, parseText),
		"match":    list(d, index, &r.Match, d.pattern),
		"except":   list(d, index, &r.Except, d.pattern),
		"when":     func(f field) { r.When = d.labels(f) },
		"per":      list(d, index, &r.Per, d.key),
		"limits":   list(d, index, &r.Limits, d.limits),
		"costs":    list(d, index, &r.Costs, d.costs),
		"mode":     scalar(d, &r.Mode, parseMode),
		"max_wait": scalar(d, &r.MaxWait, setting(parseDuration)),
		"margin":   scalar(d, &r.Margin, parseMargin),
		"shadow":   scalar(d, &r.Shadow, parseSwitch),
		"feedback": scalar(d, &feedback, parseSwitch),
	})
	r.NoFeedback = !feedback
	d.locate(index, f.line, lines)
	return r
}

// An element is one element of a Rule's slice, and the line that it is on.
type element[T any] struct {
	value T
	line  int
}

// list returns a function that reads a list into *dst, a slice of the given
// rule. One item may stand for several elements.
func list[T any](d *decoder, rule int, dst *[]T, read func(field) []element[T]) func(field) {
	return func(f field) {
		for item := range d.items(f) {
			for _, e := range read(item) {
				d.lines[place{rule, fold(f.key), len(*dst)}] = e.line
				*dst = append(*dst, e.value)
			}
		}
	}
}

func (d *decoder) pattern(f field) []element[string] {
	var text string
	scalar(d, &text, parseText)(f)
	return []element[string]{{text, f.line}}
}

func (d *decoder) labels(f field) map[string]string {
	labels := make(map[string]string)
	for _, label := range d.fields(f) {
		if d.expect(field{f.key, label.line, label.value}, yaml.ScalarNode) {
			labels[label.key] = label.value.Value
		}
	}
	return labels
}

func (d *decoder) key(f field) []element[httpquota.Key] {
	// With a space after its colon, YAML takes "header: Name" for a mapping.
	if pair := f.value.Content; f.value.Kind == yaml.MappingNode && len(pair) == 2 {
		source, name := resolve(pair[0]), resolve(pair[1])
		if !d.expect(field{f.key, f.line, name}, yaml.ScalarNode) {
			return nil
		}
		f.value = &yaml.Node{Kind: yaml.ScalarNode, Value: source.Value + ":" + name.Value}
	}
	var key httpquota.Key
	scalar(d, &key, parseKey)(f)
	return []element[httpquota.Key]{{key, f.line}}
}

func (d *decoder) costs(f field) []element[httpquota.Cost] {
	var patterns []element[string]
	var n int
	lines := d.fill(f, form{
		"cost": scalar(d, &n, parseCount),
		"match": func(f field) {
			for item := range d.items(f) {
				patterns = append(patterns, d.pattern(item)...)
			}
		},
	})
	if lines != nil && (len(patterns) == 0 || lines["cost"] == 0) {
		d.fail(f.line, "costs: each needs both match and cost")
	}
	costs := make([]element[httpquota.Cost], len(patterns))
	for i, p := range patterns {
		costs[i] = element[httpquota.Cost]{httpquota.Cost{Match: p.value, N: n}, p.line}
	}
	return costs
}

// companions are the pairs of keys that a limit needs together.
var companions = [][2]string{{"calendar", "zone"}, {"token_bucket", "burst"}}

// limits reads a mapping that has one limit, or several of different kinds.
func (d *decoder) limits(f field) []element[httpquota.Limit] {
	var (
		sliding, fixed, refill rate[time.Duration]
		calendar               rate[httpquota.Unit]
		zone                   *time.Location
		gap                    time.Duration
		burst, slots           int
	)
	if f.value.Kind == yaml.ScalarNode && !isNull(f.value) {
		d.fail(f.line, `limits: %.64q needs a kind, a colon and a space, as in "sliding: 30/min"`, f.value.Value)
		return nil
	}
	lines := d.fill(f, form{
		"sliding":      scalar(d, &sliding, rateOf(parseDuration)),
		"fixed":        scalar(d, &fixed, rateOf(parseDuration)),
		"calendar":     scalar(d, &calendar, rateOf(parseCalendarUnit)),
		"zone":         scalar(d, &zone, d.zone),
		"token_bucket": scalar(d, &refill, rateOf(parseDuration)),
		"burst":        scalar(d, &burst, parseCount),
		"min_interval": scalar(d, &gap, parseDuration),
		"concurrency":  scalar(d, &slots, parseCount),
	})
	if lines != nil && len(lines) == 0 {
		d.fail(f.line, `limits: the limit is empty: write one such as "sliding: 30/min"`)
	}
	for _, pair := range companions {
		if a, b := lines[pair[0]], lines[pair[1]]; (a == 0) != (b == 0) {
			d.fail(max(a, b), "limits: %s and %s go together: write both in one item of the list", pair[0], pair[1])
		}
	}
	kinds := map[string]httpquota.Limit{
		"sliding":      httpquota.SlidingWindow(sliding.n, sliding.per),
		"fixed":        httpquota.FixedWindow(fixed.n, fixed.per),
		"calendar":     httpquota.CalendarWindow(calendar.n, calendar.per, zone),
		"token_bucket": httpquota.TokenBucket(refill.n, refill.per, burst),
		"min_interval": httpquota.MinInterval(gap),
		"concurrency":  httpquota.Concurrency(slots),
	}
	var limits []element[httpquota.Limit]
	if lines != nil {
		for _, written := range d.fields(f) {
			if limit, ok := kinds[written.key]; ok {
				limits = append(limits, element[httpquota.Limit]{limit, written.line})
			}
		}
	}
	return limits
}

// zone is parseZone, once for each name: loading a zone is slow, and keeps kilobytes.
func (d *decoder) zone(name string) (*time.Location, error) {
	var err error
	if d.zones[name] == nil {
		d.zones[name], err = parseZone(name)
	}
	return d.zones[name], err
}
