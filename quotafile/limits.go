package quotafile

import (
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/httpquota/httpquota"
)

// companions are the pairs of keys that a limit needs together.
var companions = [][2]string{{"calendar", "zone"}, {"token_bucket", "burst"}}

// limits reads a mapping that has one limit, or several of different kinds.
func (d *decoder) limits(f field) []element[httpquota.Limit] {
	var (
		paced, sliding, fixed, refill rate[time.Duration]
		calendar                      rate[period]
		zone                          *time.Location
		gap                           time.Duration
		burst, slots                  int
	)
	if f.value.Kind == yaml.ScalarNode && !isNull(f.value) {
		d.fail(f.line, `limits: %.64q needs a kind, a colon and a space, as in "paced: 30/min"`, f.value.Value)
		return nil
	}
	lines := d.fill(f, form{
		"paced":        scalar(d, &paced, d.rate),
		"sliding":      scalar(d, &sliding, d.rate),
		"fixed":        scalar(d, &fixed, d.rate),
		"calendar":     scalar(d, &calendar, rateOf(parsePeriod)),
		"zone":         scalar(d, &zone, d.zone),
		"token_bucket": scalar(d, &refill, d.rate),
		"burst":        scalar(d, &burst, parseCount),
		"min_interval": scalar(d, &gap, parseDuration),
		"concurrency":  scalar(d, &slots, parseCount),
	})
	if lines == nil {
		return nil
	}
	if len(lines) == 0 {
		d.fail(f.line, `limits: the limit is empty: write one such as "paced: 30/min"`)
	}
	for _, pair := range companions {
		if a, b := lines[pair[0]], lines[pair[1]]; (a == 0) != (b == 0) {
			d.fail(max(a, b), "limits: %s and %s go together: write both in one item of the list", pair[0], pair[1])
		}
	}
	var limits []element[httpquota.Limit]
	for _, written := range d.fields(f) {
		var limit httpquota.Limit
		switch written.key {
		case "paced":
			limit = httpquota.Paced(paced.n, paced.per)
		case "sliding":
			limit = httpquota.SlidingWindow(sliding.n, sliding.per)
		case "fixed":
			limit = httpquota.FixedWindow(fixed.n, fixed.per)
		case "calendar":
			limit = calendar.per.limit(calendar.n, zone)
		case "token_bucket":
			limit = httpquota.TokenBucket(refill.n, refill.per, burst)
		case "min_interval":
			limit = httpquota.MinInterval(gap)
		case "concurrency":
			limit = httpquota.Concurrency(slots)
		default:
			continue
		}
		limits = append(limits, element[httpquota.Limit]{limit, written.line})
	}
	return limits
}

func (d *decoder) override(f field) []element[httpquota.Override] {
	d.secret = true
	defer func() { d.secret = false }()
	var o httpquota.Override
	lines := d.fill(f, form{
		"key": func(f field) {
			for item := range d.items(f) {
				if d.expect(item, yaml.ScalarNode) {
					o.Values = append(o.Values, item.value.Value)
				}
			}
		},
		"limits": func(f field) {
			for item := range d.items(f) {
				for _, limit := range d.limits(item) {
					o.Limits = append(o.Limits, limit.value)
				}
			}
		},
	})
	if lines != nil && (len(o.Values) == 0 || lines["limits"] == 0) {
		d.fail(f.line, "overrides: each needs both key and limits, as in {key: acme, limits: {paced: 30/min}}")
	}
	return []element[httpquota.Override]{{o, f.line}}
}
