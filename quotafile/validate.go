package quotafile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/internal/invalid"
)

// A place is a part of a Config, as an [invalid.FieldError] names it.
type place struct {
	rule  int
	field string // folded, which makes a key and its Go field the same; "" is the whole rule
	index int
}

const noRule, noIndex = -1, -1

// locate remembers the lines of a rule, or of the Config, and of its keys.
func (d *decoder) locate(rule, line int, keys map[string]int) {
	d.lines[place{rule, "", noIndex}] = line
	for key, line := range keys {
		d.lines[place{rule, fold(key), noIndex}] = line
	}
}

// validate has the core check cfg, and gives each mistake its line.
func (d *decoder) validate(cfg httpquota.Config) {
	lim, err := httpquota.New(httpquota.NewMemoryStore(), cfg)
	if err == nil {
		lim.Close()
		return
	}
	errs := []error{err}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		errs = joined.Unwrap()
	}
	for _, err := range errs {
		e, ok := errors.AsType[*invalid.FieldError](err)
		if !ok {
			d.fail(0, "%v", err)
			continue
		}
		key := strings.ToLower(wordStart.ReplaceAllString(e.Name, "${1}_$2"))
		if key == "per" && strings.Contains(e.Problem, "cannot be visible") {
			key = "visible" // in Go it is part of the Key
		}
		line := cmp.Or(d.lines[place{e.Rule, fold(key), e.Index}], d.lines[place{e.Rule, "", noIndex}])
		if e.RuleName != "" {
			key = fmt.Sprintf("rule %.64q: %s", e.RuleName, key)
		}
		d.fail(line, "%s: %s", key, d.reword(e))
	}
}

// wordStart finds where a field's name, such as FairBy, has the underscore of its key.
var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

var (
	otherOverride = regexp.MustCompile(`Overrides\[(\d+)\]`)
	fileWords     = strings.NewReplacer("remove it or NoFeedback", "remove it, or turn feedback on", "keys to Per", "keys to per")
)

// reword puts a problem, which the core tells in terms of Go, in terms of the file.
func (d *decoder) reword(e *invalid.FieldError) string {
	problem := fileWords.Replace(e.Problem)
	if other := otherOverride.FindStringSubmatch(problem); other != nil {
		index, _ := strconv.Atoi(other[1]) // it is all digits
		problem = strings.Replace(problem, other[0], fmt.Sprint("the one on line ", d.lines[place{e.Rule, "overrides", index}]), 1)
	}
	return problem
}
