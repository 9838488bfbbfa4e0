package quotafile

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/httpquota/httpquota"
)

// measure reads the value of estimate or usage.
func (d *decoder) measure(f field) (m httpquota.Measure) {
	switch f.value.Kind {
	case yaml.SequenceNode:
		d.fail(f.line, "%s: say how to combine the list: write {sum: [...]} or {max: [...]}", f.key)
	case yaml.MappingNode:
		lines := d.fill(f, form{
			"sum":   func(f field) { m = httpquota.SumOf(d.measures(f)...) },
			"max":   func(f field) { m = httpquota.MaxOf(d.measures(f)...) },
			"field": scalar(d, &m, parseField), // with a space after its colon
		})
		if lines != nil && len(lines) != 1 {
			d.fail(f.line, "%s: needs exactly one of field, sum and max: to use several, list them under sum or max", f.key)
		}
	default:
		scalar(d, &m, parseMeasure)(f)
	}
	return m
}

func (d *decoder) measures(f field) []httpquota.Measure {
	var measures []httpquota.Measure
	for item := range d.items(f) {
		measures = append(measures, d.measure(item))
	}
	if len(measures) == 0 {
		d.fail(f.line, "%s: the list is empty: write one such as [text_tokens, field:max_tokens]", f.key)
	}
	return measures
}

func parseMeasure(s string) (httpquota.Measure, error) {
	if fold(s) == "texttokens" {
		return httpquota.TextTokens(), nil
	}
	if source, path, ok := strings.Cut(s, ":"); ok && fold(source) == "field" {
		return parseField(strings.TrimSpace(path))
	}
	return httpquota.Measure{}, errors.New("is not a measure: use text_tokens, field:PATH, {sum: [...]} or {max: [...]}")
}

func parseField(path string) (httpquota.Measure, error) {
	switch {
	case path == "":
		return httpquota.Measure{}, errors.New("names no field: write one such as field:usage.total_tokens")
	case strings.Contains(path, ","):
		return httpquota.Measure{}, errors.New("looks like several fields: list them under sum or max")
	}
	return httpquota.JSONField(path), nil
}
