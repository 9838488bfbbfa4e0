package quotafile

import (
	"fmt"
	"path/filepath"
	"runtime"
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
		"dense":        {"rules: [" + strings.Repeat("a,", 200_000), ":1: this does not look like a rules file"},
		"values":       {"rules:\n" + strings.Repeat("- abcd\n", maxNodes), ":3000001: the file passes the limit of 3000000 keys and values"},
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
	t.Parallel()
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

// withOverrides returns a file of n overrides, at about 70 bytes each.
func withOverrides(n int) []byte {
	text := []byte("rules:\n  - name: shops\n    per: label:shop\n    limits: {token_bucket: 2/s, burst: 40}\n    overrides:\n")
	for i := range n {
		text = fmt.Appendf(text, "      - key: shop-%d\n        limits: [{token_bucket: %d/s, burst: 400}]\n", i, 1+i%20)
	}
	return text
}

func TestAHundredThousandOverridesLoad(t *testing.T) {
	t.Parallel()
	text := []byte("rules:\n  name: shops\n  per: label:shop\n  limits: &plan {paced: 2/s}\n  overrides:\n")
	for i := range 100_000 {
		text = fmt.Appendf(text, "  - {key: s%d, limits: *plan}\n", i)
	}
	if cfg, err := Parse("f", text); err != nil || len(cfg.Rules[0].Overrides) != 100_000 {
		t.Errorf("got %v", err)
	}
}

func TestTheTersestRealFilesAreNotTakenForJunk(t *testing.T) {
	for _, override := range []string{`{key: [a,%d],limits: *p},`, `{"key":"%d","limits":[{"paced":"9/s"}]},`, "- key: %d\n  limits: *p\n# ---\n"} {
		var text []byte
		for i := range 100_000 {
			text = fmt.Appendf(text, override, i)
		}
		if d := newDecoder("f"); !d.screen(append(text, "rules"...)) {
			t.Errorf("%s: %v", override, d.errs)
		}
	}
}

// junk maps a name to a piece of text that fills a file. The dense ones give
// the YAML library the most values for each byte, and the sparse ones the most
// that get past the screen.
var junk = map[string][2]string{
	"dense list":      {"rules: [", "a,"},
	"dense pairs":     {"rules: {", "a,"},
	"empty pairs":     {"rules: [", "{},"},
	"empty items":     {"rules:\n", "-\n"},
	"comments":        {"rules:\n", "#\n\n"},
	"worded comments": {"rules:\n", "#a\n\n"},
	"no rules":        {"", "some words: of a log\n"},
	"sparse list":     {"rules:\n", "- a\n"},
	"sparse pairs":    {"rules: {", "abc,"},
	"repeated key":    {"rules:\n", "a: b\n"},
}

func fill(with [2]string, size int) []byte {
	closing := map[byte]string{'[': "]", '{': "}"}[(" " + with[0])[len(with[0])]]
	return []byte(with[0] + strings.Repeat(with[1], size/len(with[1])) + closing)
}

// allocated returns how many bytes parsing a file allocates.
func allocated(data []byte) (uint64, error) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Parse("f", data)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, err
}

func TestJunkTakesMemoryInProportionToARealFile(t *testing.T) {
	file := withOverrides(7000)
	usual := must(allocated(file))
	for name, with := range junk {
		if got, err := allocated(fill(with, len(file))); err == nil || got > 3*usual {
			t.Errorf("%s: took %d bytes against a real file's %d, and got %.100v", name, got, usual, err)
		}
	}
}

func BenchmarkParse(b *testing.B) {
	files := map[string][]byte{"100,000 overrides": withOverrides(100_000), "4 MiB of overrides": withOverrides(56_000)}
	for name, with := range junk {
		files["4 MiB of junk, "+name] = fill(with, 4<<20)
	}
	for name, data := range files {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if _, err := Parse("f", data); (err != nil) != strings.Contains(name, "junk") {
					b.Fatal(err)
				}
			}
		})
	}
}
