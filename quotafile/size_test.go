package quotafile

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"
)

func TestFilesPastTheLimitsAreRefused(t *testing.T) {
	var laughs strings.Builder
	laughs.WriteString("a0: &a0 [x, x, x, x, x, x, x, x, x]\n")
	for i := range 20 {
		fmt.Fprintf(&laughs, "a%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for name, m := range map[string]mistake{
		"size":         {atTop("#" + strings.Repeat(" ", maxBytes)), "larger than the limit of 64 MiB"},
		"many aliases": {laughs.String(), fmt.Sprintf("passes the limit of %d keys and values", 500_000+laughs.Len())},
		"long aliases": {"- &a " + strings.Repeat("x", 1<<16) + strings.Repeat("\n- *a", 2000), ":1025: with any aliases expanded"},
		"cycle":        {"rules: &a [*a]", "an alias contains itself"},
		"merge cycle":  {"rules: &a {<<: *a}", "an alias contains itself"},
		"nesting":      {strings.Repeat("[", 40) + strings.Repeat("]", 40), "nested more than 32 deep"},
		"deep nesting": {strings.Repeat("[", 20_000), "exceeded max depth"},
		"rules":        {"\nrules:\n" + strings.Repeat("- name: a\n", 10_001), ":2: rules: has 10001 rules"},
	} {
		path := filepath.Join(t.TempDir(), "rules.yaml")
		write(t, path, m.text)
		if _, err := Load(path); err == nil || !strings.HasPrefix(err.Error(), path) || !strings.Contains(err.Error(), m.want) {
			t.Errorf("%s: got %.300v, want %s", name, err, m.want)
		}
	}
}

func TestTenThousandRulesLoad(t *testing.T) {
	var text strings.Builder
	text.WriteString("rules:\n")
	for i := range 10_000 {
		fmt.Fprintf(&text, `  - name: customer-%d
    match: [GET api.example.com/customers/%[1]d/, POST api.example.com/orders/%[1]d]
    per: [header:Authorization]
    limits:
      - sliding: 30/1m
      - calendar: 10,000/day
        zone: America/Los_Angeles
      - concurrency: 5
`, i)
	}
	path := filepath.Join(t.TempDir(), "rules.yaml")
	write(t, path, text.String())
	if cfg, err := Load(path); err != nil || len(cfg.Rules) != 10_000 {
		t.Errorf("got %d rules, %v", len(cfg.Rules), err)
	}
}
