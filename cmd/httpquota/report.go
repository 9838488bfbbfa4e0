package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/httpquota/httpquota"
)

// writeTable writes a row for each limit of each bucket.
func writeTable(w io.Writer, statuses []ruleStatus) error {
	t := newTable(w, "RULE", "BUCKET", "LIMIT", "USAGE", "USED", "LEFT", "RESET", "WAITING", "PAUSED")
	for _, s := range statuses {
		if len(s.Buckets) == 0 {
			t.row(title(s.rule), "", cmp.Or(s.whyEmpty, "no recent calls"), "", "", "", "", "", roundUp(s.PausedFor))
		}
		for _, b := range s.Buckets {
			row := func(limit, usage, used, left string, resetIn time.Duration) {
				t.row(title(s.rule), shortID(b.ID), limit, usage, used, left, roundUp(resetIn), strconv.Itoa(b.Waiters), roundUp(b.PausedFor))
			}
			for _, l := range b.Limits {
				row(l.Limit.String(), bar(l), strconv.Itoa(l.Used), strconv.Itoa(l.Remaining), l.ResetIn)
			}
			if b.ProviderResetIn > 0 {
				row("the provider's count", "", "", strconv.Itoa(b.ProviderRemaining), b.ProviderResetIn)
			} else if len(b.Limits) == 0 {
				row("", "", "", "", 0)
			}
		}
		if s.summary != "" {
			t.note("%s", s.summary)
		}
	}
	return t.flush()
}

// bar is empty only when nothing is used, and full only when nothing is left.
func bar(l httpquota.LimitStatus) string {
	const width = 10
	filled := width
	switch {
	case l.Used <= 0:
		filled = 0
	case l.Remaining > 0:
		filled = max(1, int(width*float64(l.Used)/float64(l.Used+l.Remaining)))
	}
	return "[" + strings.Repeat("#", filled) + strings.Repeat(".", width-filled) + "]"
}

// The form of --json, which docs/cli.md describes.
type (
	statusJSON struct {
		Time  time.Time  `json:"time"`
		Rules []ruleJSON `json:"rules"`
	}
	ruleJSON struct {
		Name    string       `json:"name"`
		Shadow  bool         `json:"shadow"`
		Paused  float64      `json:"paused_seconds"`
		Buckets []bucketJSON `json:"buckets"`
	}
	bucketJSON struct {
		ID       string        `json:"id"`
		Paused   float64       `json:"paused_seconds"`
		Waiters  int           `json:"waiters"`
		Limits   []limitJSON   `json:"limits"`
		Provider *providerJSON `json:"provider"`
	}
	limitJSON struct {
		Limit     string  `json:"limit"`
		Used      int     `json:"used"`
		Remaining int     `json:"remaining"`
		Reset     float64 `json:"reset_seconds"`
	}
	providerJSON struct {
		Remaining int     `json:"remaining"`
		Reset     float64 `json:"reset_seconds"`
	}
)

func writeJSON(w io.Writer, statuses []ruleStatus) error {
	report := statusJSON{Time: time.Now().UTC().Truncate(time.Millisecond)}
	for _, s := range statuses {
		rule := ruleJSON{s.rule.Name, s.rule.Shadow, seconds(s.PausedFor), []bucketJSON{}}
		for _, b := range s.Buckets {
			bucket := bucketJSON{b.ID, seconds(b.PausedFor), b.Waiters, []limitJSON{}, nil}
			for _, l := range b.Limits {
				bucket.Limits = append(bucket.Limits, limitJSON{l.Limit.String(), l.Used, l.Remaining, seconds(l.ResetIn)})
			}
			if b.ProviderResetIn > 0 {
				bucket.Provider = &providerJSON{b.ProviderRemaining, seconds(b.ProviderResetIn)}
			}
			rule.Buckets = append(rule.Buckets, bucket)
		}
		report.Rules = append(report.Rules, rule)
	}
	line, err := json.Marshal(report)
	if err == nil {
		_, err = fmt.Fprintln(w, printable(string(line)))
	}
	return err
}

// seconds avoids the stray digits of Duration.Seconds.
func seconds(d time.Duration) float64 { return float64(d.Microseconds()) / 1e6 }
