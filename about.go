package httpquota

import (
	"fmt"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"
)

// A listing has only the IDs of buckets. So a bucket keeps a URL query about
// itself, with the values of its visible keys under those keys' names, and these.
const (
	aboutLimit = "limit" // each of its limits, if they are not its rule's
	aboutGiven = "given" // they came from WithLimits
)

// about returns the text that a bucket is to keep.
func (r *rule) about(q *quota, given bool, values []string) string {
	var text string
	if given {
		text = q.text + "&" + aboutGiven
	} else if q != r.own {
		text = q.text
	}
	for i := range r.Per {
		if r.Per[i].visible {
			text += "&" + url.QueryEscape(r.Per[i].String()) + "=" + url.QueryEscape(shorten(values[i]))
		}
	}
	return strings.TrimPrefix(text, "&")
}

// shorten cuts a visible value to maxVisible bytes, between two characters.
func shorten(value string) string {
	end := min(len(value), maxVisible)
	for end < len(value) && end > maxVisible-utf8.UTFMax && !utf8.RuneStart(value[end]) {
		end--
	}
	return value[:end]
}

// A description is what a bucket's text says.
type description struct {
	limits []Limit // nil if they are the rule's
	given  bool
	values map[string]string
}

// describe reads a bucket's text. It leaves out what it cannot read, and the
// values of keys that are no longer visible.
func (r *rule) describe(text string) (d description) {
	query, _ := url.ParseQuery(text)
	for _, text := range query[aboutLimit] {
		d.limits = append(d.limits, decodeLimit(text))
	}
	if ownLimitsProblem(d.limits) != "" {
		d.limits = nil
	}
	d.given = query.Has(aboutGiven)
	for _, k := range r.Per {
		if k.visible && query.Has(k.String()) {
			if d.values == nil {
				d.values = make(map[string]string)
			}
			d.values[k.String()] = shorten(query.Get(k.String()))
		}
	}
	return d
}

const limitFormat = "%c %d %d %d %d %t %t %q"

func (l Limit) encode() string {
	var zone string
	if l.location != nil {
		zone = l.location.String()
	}
	return fmt.Sprintf(limitFormat, l.kind, l.n, l.burst, l.window, l.unit, l.even, l.clock, zone)
}

// decodeLimit returns the zero Limit for text that it cannot read.
func decodeLimit(text string) (l Limit) {
	var zone string
	if _, err := fmt.Sscanf(text, limitFormat, &l.kind, &l.n, &l.burst, &l.window, &l.unit, &l.even, &l.clock, &zone); err != nil {
		return Limit{}
	}
	if l.unit != 0 || l.clock {
		var err error
		if l.location, err = time.LoadLocation(zone); err != nil {
			l.location = time.FixedZone(zone, 0) // only its name is shown
		}
	}
	return l
}
