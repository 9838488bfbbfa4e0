package quotafile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/httpquota/httpquota"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func parseString(text string) (httpquota.Config, error) { return Parse("f", []byte(text)) }

// inRule returns a file of one rule whose third line is the given one.
func inRule(line string) string { return "rules:\n- name: a\n  " + line + "\n  match: example.com\n" }

// atTop returns a file whose second line is the given one.
func atTop(line string) string { return "rules: {name: a}\n" + line + "\n" }

func everything() httpquota.Config {
	return httpquota.Config{
		Mode: httpquota.Wait, MaxWait: 30 * time.Second, MaxWaiters: 5000, MaxPause: 15 * time.Minute,
		Disabled: true, Namespace: "shop", OnStoreError: httpquota.LocalShare, Replicas: 4, StoreTimeout: 250 * time.Millisecond,
		Rules: []httpquota.Rule{{
			Name:   "search",
			Match:  []string{"GET api.example.com/search/", "{shop}.example.com/find"},
			Except: []string{"GET api.example.com/search/free"},
			When:   map[string]string{"tier": "Gold"},
			Per: []httpquota.Key{
				httpquota.ByHeader("Authorization"), httpquota.ByQuery("key"), httpquota.ByParam("shop"),
				httpquota.ByLabel("tenant"), httpquota.ByHost(), httpquota.ByPath(),
			},
			Limits: []httpquota.Limit{
				httpquota.SlidingWindow(30, time.Minute),
				httpquota.FixedWindow(5000, time.Hour),
				httpquota.CalendarWindow(10000, httpquota.Day, must(time.LoadLocation("America/Los_Angeles"))),
				httpquota.TokenBucket(2, time.Second, 40),
				httpquota.MinInterval(1500 * time.Millisecond),
				httpquota.Concurrency(5),
			},
			Costs: []httpquota.Cost{
				{Match: "GET api.example.com/search/code", N: 10},
				{Match: "GET api.example.com/search/blame", N: 10},
				{Match: "GET api.example.com/search/count", N: 0},
			},
			Mode: httpquota.FailFast, MaxWait: 2 * time.Second, Margin: 100 * time.Millisecond, Shadow: true,
		}, {
			Name: "jobs", Limits: []httpquota.Limit{httpquota.Concurrency(1200)}, Margin: -1, NoFeedback: true,
		}},
	}
}

func TestLoadReadsEveryKeyHoweverTheFileWasSaved(t *testing.T) {
	saves := map[string]func(string) string{
		"as is": func(s string) string { return s },
		"CRLF":  strings.NewReplacer("\n", "\r\n").Replace,
		"BOM":   func(s string) string { return "\ufeff" + s },
		"UTF-16": func(s string) string {
			return must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(s))
		},
		"marked": func(s string) string { return "---\n" + s + "---\n" },
	}
	for _, name := range []string{"everything.yaml", "everything.json"} {
		for how, save := range saves {
			path := filepath.Join(t.TempDir(), name)
			write(t, path, save(string(must(os.ReadFile("testdata/"+name)))))
			if got, err := Load(path); err != nil || !reflect.DeepEqual(got, everything()) {
				t.Errorf("%s, %s: got %+v, %v", name, how, got, err)
			}
		}
	}
}

// A field that is added to the core fails this until the file has a key for it.
func TestEveryFieldThatIsDataHasAKey(t *testing.T) {
	cfg := must(Load("testdata/everything.yaml"))
	for _, samples := range [][]any{{cfg}, {cfg.Rules[0], cfg.Rules[1]}} {
		for f := range reflect.TypeOf(samples[0]).Fields() {
			covered := f.Type.Kind() == reflect.Func || f.Name == "Logger"
			for _, sample := range samples {
				covered = covered || !reflect.ValueOf(sample).FieldByIndex(f.Index).IsZero()
			}
			if !covered {
				t.Errorf("nothing sets %T.%s", samples[0], f.Name)
			}
		}
	}
}

func each(wrap func(string) string, key string, values ...string) []string {
	for i, v := range values {
		values[i] = wrap(key + v)
	}
	return values
}

// The files in each group mean the same.
var spellings = [][]string{
	each(inRule, "limits:\n  - sliding: ", "30/1m", "30/m", "30/min", "30 / 1 min", "30 per minute", "30 PER MINUTE",
		"30/60s", "30 per 60 seconds", "30 requests per minute", "30 calls/Min", `"30/0.5m30s"`),
	each(inRule, "limits:\n  - fixed: ", "5000/1h", "5,000/hour", "5_000/hr", "5 000/H", "5000/60 mins"),
	each(inRule, "limits:\n  - sliding: ", "1/24h", "1/day", "1/1d", "1 per Day"),
	each(inRule, "limits:\n  - zone: UTC\n    calendar: ", "9/month", "9 per 1 Month", "9/mo"),
	each(inRule, "limits:\n  - calendar: 9/day\n    zone: ", "America/Los_Angeles", "america/los_angeles", "AMERICA/LOS_ANGELES"),
	each(inRule, "limits:\n  - calendar: 9/day\n    zone: ", "UTC", "utc"),
	each(inRule, "limits:\n  - concurrency: ", "1000", "1,000", `"1000"`, "1000.0"),
	each(inRule, "limits: ", "[{sliding: 1/s}, {concurrency: 2}]", "{sliding: 1/s, concurrency: 2}"),
	each(inRule, "per: ", "[header:X-Key]", "header:x-key", "HEADER:X-KEY", "[header: X-Key]", `"header: X-Key"`, "{header: X-Key}"),
	each(inRule, "per: ", "[host]", "Host"),
	each(inRule, "except: ", "[example.com/a]", "example.com/a"),
	each(inRule, "when: ", `{batch: "true", tier: "1"}`, "{batch: true, tier: 1}"),
	each(inRule, "costs: ", "[{match: [example.com], cost: 2}]", "{cost: 2, match: example.com}"),
	each(inRule, "margin: ", "none", "NONE", "0", "0s"),
	each(inRule, "shadow: ", "true", "True", "yes", "ON", `"true"`),
	each(atTop, "mode: ", "fail-fast", "FailFast", "fail_fast", "Fail Fast"),
	each(atTop, "on_store_error: ", "allow", "ALLOW"),
	each(atTop, "max_wait: ", "1h30m", "90min", "1.5 hours", "1 hour 30 minutes", "5400S", "5400000ms"),
	each(atTop, "max_pause: ", "168h", "1w", "7 days"),
	{
		"rules: [{name: a, limits: {sliding: 1/s}, shadow: on}, {name: b, limits: {sliding: 1/s}, shadow: on}]",
		"rules: [{name: a, limits: &l {sliding: 1/s}, shadow: &s on}, {name: b, limits: *l, shadow: *s}]",
		"rules: [&a {name: a, limits: {sliding: 1/s}, shadow: on}, {<<: *a, name: b}]",
		"rules: [&a {name: a, limits: {sliding: 1/s}, shadow: on}, {name: b, <<: [*a, {shadow: off}]}]",
	},
	{`rules: {name: 'a\/"é🚦', limits: {sliding: 1/s}}`, `{"rules": {"name": "a\\/\"\u00e9\ud83d\udea6", "limits": {"sliding": "1\/s"}}}`},
}

func TestOrdinarySpellingsMeanTheSame(t *testing.T) {
	for _, group := range spellings {
		want, _ := parseString(group[0])
		for _, text := range group {
			if got, err := parseString(text); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s\ngot  %+v, %v\nwant %+v", text, got, err, want)
			}
		}
	}
}

// A mistake is a file and the start of its one error.
type mistake struct{ text, want string }

// The schema finds these too.
var mistakesOfForm = []mistake{
	{"", "f:1: the file is empty"},
	{"# later\n---\n", "f:1: the file is empty"},
	{"mode: wait", "f:1: there are no rules"},
	{"mode: wait\nrules: []", "f:2: there are no rules"},
	{"rules:", "f:1: rules: the value is missing"},
	{"- name: a", `f:1: the file: expected "key: value" pairs, found a list`},
	{"rules:\n- match: example.com", "f:2: name: is empty"},
	{"rule: {name: a}", `f:1: unknown key "rule": did you mean "rules"?`},
	{atTop("maxWait: 1s"), `f:2: unknown key "maxWait": did you mean "max_wait"?`},
	{atTop("colour: red"), `f:2: unknown key "colour": use one of $schema, disabled, max_pause,`},
	{atTop("mode: wiat"), `f:2: mode: "wiat" is not known: did you mean "wait"?`},
	{atTop("mode: [wait]"), "f:2: mode: expected a single value, found a list"},
	{atTop("max_wait: 30"), `f:2: max_wait: "30" has no unit of time`},
	{atTop("max_wait: 1,5s"), `f:2: max_wait: "1,5s" has an ambiguous comma`},
	{atTop("max_wait: 1h30"), `f:2: max_wait: "1h30" needs a length of time`},
	{atTop("max_wait: -1s"), `f:2: max_wait: "-1s" needs a length of time`},
	{atTop("max_wait: 0s"), `f:2: max_wait: "0s" could mean none or no limit`},
	{atTop("max_waiters: 0"), `f:2: max_waiters: "0" could mean none or no limit`},
	{atTop("max_waiters: 1,5"), `f:2: max_waiters: "1,5" has an ambiguous or fractional number`},
	{atTop("disabled: 1"), `f:2: disabled: "1" is not known: use one of false,`},
	{atTop(`namespace: ""`), `f:2: namespace: "" is empty`},
	{inRule("limit: {sliding: 1/s}"), `f:3: unknown key "limit": did you mean "limits"?`},
	{inRule("limits:"), "f:3: limits: the value is missing"},
	{inRule("limits: [{}]"), "f:3: limits: the limit is empty"},
	{inRule("limits: 30/min"), `f:3: limits: "30/min" needs a kind`},
	{inRule("limits: {slidng: 1/s}"), `f:3: unknown key "slidng": did you mean "sliding"?`},
	{inRule("limits: {sliding: 30}"), `f:3: sliding: "30" needs a count and a period`},
	{inRule("limits: {sliding: 30/60}"), `f:3: sliding: "30/60" has no unit of time`},
	{inRule("limits: {sliding: 30/1M}"), `f:3: sliding: "30/1M" could mean minutes or months`},
	{inRule("limits: {sliding: 30/month}"), `f:3: sliding: "30/month" is in months`},
	{inRule("limits: {sliding: 30/moon}"), `f:3: sliding: "30/moon" has an unknown unit`},
	{inRule("limits: {sliding: 5.000/h}"), `f:3: sliding: "5.000/h" has an ambiguous or fractional number`},
	{inRule("limits: {sliding: 010/h}"), `f:3: sliding: "010/h" has an ambiguous or fractional number`},
	{inRule("limits: {sliding: 5k/h}"), `f:3: sliding: "5k/h" needs a whole number`},
	{inRule("limits: {sliding: 0/h}"), `f:3: rule "a": limits: n is 0`},
	{inRule("limits: {concurrency: 1,000}"), `f:3: unknown key "000"`},
	{inRule("limits: {calendar: 9/1m, zone: UTC}"), `f:3: calendar: "9/1m" could mean minutes or months`},
	{inRule("limits: {calendar: 9/12h, zone: UTC}"), `f:3: calendar: "9/12h" needs one period of the calendar`},
	{inRule("limits: {calendar: 9/day, zone: EST}"), `f:3: zone: "EST" is not a time zone's full name`},
	{inRule("limits: {calendar: 9/day, zone: Local}"), `f:3: zone: "Local" is not a time zone's full name`},
	{inRule("limits: {calendar: 9/day}"), "f:3: limits: calendar and zone go together"},
	{inRule("limits: {sliding: 9/s, burst: 2}"), "f:3: limits: token_bucket and burst go together"},
	{inRule("per: Authorization"), `f:3: per: "Authorization" is not a key`},
	{inRule("per: host:a"), `f:3: per: "host:a" is not a key`},
	{inRule("per: [header: ]"), "f:3: per: the value is missing"},
	{inRule("per: label:a, label:b"), `f:3: per: "label:a, label:b" looks like several keys`},
	{inRule("when: batch"), `f:3: when: expected "key: value" pairs, found a single value`},
	{inRule("when: {tier: [a, b]}"), "f:3: when: expected a single value, found a list"},
	{inRule("costs: {match: example.com}"), "f:3: costs: each needs both match and cost"},
	{inRule("costs: {cost: 2}"), "f:3: costs: each needs both match and cost"},
	{inRule("margin: 100"), `f:3: margin: "100" has no unit of time`},
}

// These are beyond the schema.
var otherMistakes = []mistake{
	{atTop("rules: {name: b}"), `f:2: duplicate key "rules": it is also on line 1`},
	{inRule("when: {a: 1, a: 2}"), `f:3: duplicate key "a"`},
	{`{"rules": {"name": "a",` + "\n" + `"name": "b"}}`, `f:2: duplicate key "name": it is also on line 1`},
	{atTop("---\nrules: {name: b}"), "f:3: a second document starts here"},
	{atTop("[a]: b"), "f:2: the file: a key must be text, not a list"},
	{atTop("namespace: !env NAME"), `f:2: the YAML tag "!env" is not supported`},
	{atTop("on_store_error: local-share"), "f:2: local-share needs replicas"},
	{atTop("replicas: 20000"), "f:2: replicas: is 20000"},
	{atTop("namespace: ${NAME}"), `f:2: namespace: "${NAME}" has braces`},
	{atTop("max_waiters: 99999999999999999999"), `f:2: max_waiters: "99999999999999999999" has too large a number`},
	{atTop("max_wait: 999999 days"), `f:2: max_wait: "999999 days" is too long a time`},
	{inRule("margin: 2h"), `f:3: rule "a": margin: 2h0m0s is too long`},
	{inRule("feedback: off"), `f:2: rule "a": limits: is empty and feedback is off`},
	{inRule("limits: {calendar: 9/day, zone: Mars/Base}"), `f:3: zone: "Mars/Base" is not a time zone's full name`},
	{inRule("limits:\n    concurrency: 1\n    fixed: 1/5000d"), `f:5: rule "a": limits: the window is`},
	{inRule("limits:\n  - {concurrency: 1, fixed: 1/s}\n  - fixed: 2/s"), `f:5: rule "a": limits: "2 per fixed 1s" has the same kind`},
	{inRule("per:\n  - host\n  - param:id"), `f:5: rule "a": per: "param:id": no Match pattern captures it`},
	{inRule("except:\n  - a.com\n  - a.com/*"), `f:5: rule "a": except: "a.com/*": a path has no * wildcard`},
	{inRule("costs:\n  - cost: 1\n    match:\n    - a.com\n    - /b"), `f:7: rule "a": costs: "/b": the host is missing`},
	{"rules:\n- name: a\n- name: b\n- name: a", `f:4: rule "a": name: is a duplicate`},

	{"mode: wait: now", "f:1: invalid YAML: mapping values are not allowed"},
	{"mode: wait\nrules:\n  - name: a\n    mode: wait\n   shadow: on\n  - name: b\n", "f:5: invalid YAML: did not find expected"},
	{"rules:\n- name: a\n\tmode: wait\n", "f:3: invalid YAML: found a tab"},
	{"rules:\n\t- name: a\n", "f:2: invalid YAML: found character that cannot start any token: indent with spaces"},
	{inRule("mode:\u00a0wait"), "f:3: invalid YAML: could not find expected ':': replace the no-break space"},
	{"```yaml\nrules: {name: a}\n```", "f:1: invalid YAML: found character that cannot start any token: remove the Markdown fence"},
	{inRule("per: *keys"), "f:3: invalid YAML: unknown anchor 'keys'"},
	{inRule("mode: caf\xe9 noir"), "f:3: invalid YAML: invalid trailing UTF-8"},
	{inRule("except: *.a.com"), "f:3: invalid YAML: did not find expected alphabetic or numeric character: put quotes around"},
	{inRule("except: [a.com/{id}]"), "f:3: invalid YAML: did not find expected ',' or ']': put quotes around"},
	{inRule("except: {shop}.a.com"), "f:3: invalid YAML: did not find expected key: put quotes around"},
}

func TestAMistakeIsToldOnceWithItsLineAndCause(t *testing.T) {
	for _, m := range append(mistakesOfForm, otherMistakes...) {
		cfg, err := parseString(m.text)
		if err == nil || !strings.HasPrefix(err.Error(), m.want) || strings.Contains(err.Error(), "\n") || cfg.Rules != nil {
			t.Errorf("%s\ngot  %v\nwant %s", m.text, err, m.want)
		}
	}
}

func TestSeveralMistakesAreToldTogetherUpToALimit(t *testing.T) {
	_, err := parseString("rules:\n" + strings.Repeat("- {name: a, mode: never}\n", 100))
	lines := strings.Split(fmt.Sprint(err), "\n")
	if len(lines) != 21 || !strings.HasPrefix(lines[19], "f:21: mode") || lines[20] != "f:22: too many errors" {
		t.Errorf("got %v", err)
	}
}

func TestAMissingFileIsErrNotExist(t *testing.T) {
	if _, err := Load(filepath.Join(t.TempDir(), "none")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(string(must(os.ReadFile("testdata/everything.yaml"))))
	f.Add(string(must(os.ReadFile("testdata/everything.json"))))
	for _, group := range spellings {
		f.Add(group[len(group)-1])
	}
	placed := regexp.MustCompile(`^f:[1-9]\d*: .`)
	f.Fuzz(func(t *testing.T, text string) {
		cfg, err := parseString(text)
		if err != nil {
			if len(text) < spareMarks && !placed.MatchString(err.Error()) {
				t.Fatalf("the error has no line: %v", err)
			}
			return
		}
		lim, err := httpquota.New(httpquota.NewMemoryStore(), cfg)
		if err != nil || len(cfg.Rules) == 0 {
			t.Fatalf("loaded %d rules, of which New says: %v", len(cfg.Rules), err)
		}
		lim.Close()
	})
}
