package quotafile

import (
	"errors"

	"go.yaml.in/yaml/v3"

	"github.com/httpquota/httpquota"
)

// reply reads an entry of replies: its conditions, and the actions that make up its verdict.
func (d *decoder) reply(f field) []element[httpquota.ReplyCase] {
	var (
		c      httpquota.ReplyCase
		ignore bool
		cost   int
		rule   string
	)
	lines := d.fill(f, form{
		"status": func(f field) { c.Status = d.statuses(f) },
		"header": func(f field) { c.Header = d.headers(f) },
		"body":   scalar(d, &c.Body, parseText),
		"pause":  scalar(d, &c.Then, parsePause),
		"ignore": scalar(d, &ignore, parseSwitch),
		"cost":   scalar(d, &cost, parseCount),
		"rule":   scalar(d, &rule, parseText),
	})
	switch {
	case lines == nil:
	case len(lines) == 0:
		d.fail(f.line, "replies: the entry is empty: write one such as {status: 304, cost: 0}")
	case ignore && lines["pause"] != 0:
		d.fail(lines["ignore"], "replies: a response that is ignored cannot pause: keep either ignore or pause")
	case ignore:
		c.Then = httpquota.Ignore()
	}
	if lines["cost"] != 0 {
		c.Then = c.Then.Cost(cost)
	}
	if rule != "" {
		c.Then = c.Then.On(rule)
	}
	return []element[httpquota.ReplyCase]{{c, f.line}}
}

func (d *decoder) statuses(f field) []int {
	var statuses []int
	for item := range d.items(f) {
		var status int
		scalar(d, &status, parseStatus)(item)
		statuses = append(statuses, status)
	}
	if len(statuses) == 0 {
		d.fail(f.line, "status: the list is empty: name a status code, or leave the key out for any status")
	}
	return statuses
}

func (d *decoder) headers(f field) map[string]string {
	if !isNull(f.value) && (f.value.Kind != yaml.MappingNode || len(f.value.Content) == 0) {
		d.fail(f.line, `header: needs names and values, as in {X-Scope: global}, or {X-Scope: "*"} for any value`)
		return nil
	}
	return d.pairs(f)
}

func parseStatus(s string) (int, error) {
	status, err := parseCount(s)
	if err != nil || status < 100 || status > 999 {
		return 0, errors.New("is not a status code: write one such as 429, or a list such as [403, 429]")
	}
	return status, nil
}

func parsePause(s string) (httpquota.Verdict, error) {
	switch fold(s) {
	case "reset":
		return httpquota.AsUsual().Remaining(0, 0), nil
	case "backoff":
		return httpquota.PauseFor(0), nil
	}
	length, err := parseDuration(s)
	switch {
	case err != nil && bareNumber.MatchString(s):
		return httpquota.Verdict{}, err
	case err != nil || length == 0:
		return httpquota.Verdict{}, errors.New("needs a length of time such as 30s or 1min, or else reset or backoff")
	}
	return httpquota.PauseFor(length), nil
}
