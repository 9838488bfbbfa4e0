package hint

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

const ms = time.Millisecond

// declaring returns the Reader of a rule with those limits, the longest last.
func declaring(limits ...Declared) *Reader {
	longest := limits[len(limits)-1]
	return &Reader{Window: longest.Window, Size: longest.Size, Windows: limits}
}

func count(left, limit int64, resetIn time.Duration) Count {
	return Count{Known: true, Remaining: left, Limit: limit, HasReset: true, ResetIn: resetIn}
}

func coarse(c Count) Count {
	c.Coarse = true
	return c
}

func triple(limit, left, reset string) string {
	return "X-RateLimit-Limit: " + limit + "\n" + plain(left, reset)
}

var usualTests = []struct {
	name   string
	status int
	header string
	want   Answer
}{
	{"limit, count and reset", 200, triple("100", "7", "30"), Answer{Count: count(7, 100, 30*sec)}},
	{"a spent count is no pause", 200, triple("100", "0", "30"), Answer{Count: count(0, 100, 30*sec)}},
	{"spent tokens are", 200, pair("X-RateLimit-*-Tokens", "0", "9") + plain("4", "30"), Answer{Spent: 9 * sec, Count: count(4, 0, 30*sec)}},
	{"of two spent counts, the later", 200, plain("0", "9") + pair("RateLimit-*", "0", "90"), Answer{Count: count(0, 0, 90*sec)}},
	{"a window that is over binds least", 200, plain("0", "1798199000") + pair("RateLimit-*", "8", "90"), Answer{Count: count(8, 0, 90*sec)}},
	{"the limit of a policy", 200, "RateLimit: a;r=5;t=7\nRateLimit-Policy: a;q=100;w=60", Answer{Count: count(5, 100, 7*sec)}},
	{"the limit in a dictionary", 200, "RateLimit: limit=100, remaining=5, reset=7", Answer{Count: count(5, 100, 7*sec)}},
	{"policies after the limit", 200, triple("10, 10;w=1, 50;w=60", "5", "1"), Answer{Count: count(5, 10, sec)}},

	// A refusal's reset that belongs to no count with room.
	{"reset of another count", 429, "X-RateLimit-Remaining-Requests: 9\nX-RateLimit-Reset-Tokens: 25", Answer{Spent: 25 * sec}},
	{"and this count has its own", 429, pair("X-RateLimit-*-Requests", "9", "60") + "X-RateLimit-Reset-Tokens: 25", Answer{Spent: 25 * sec, Count: count(9, 0, 60*sec)}},
	{"reset of another period", 429, "X-RateLimit-Remaining-Minute: 9\nX-RateLimit-Reset-Day: 2500", Answer{Spent: 2500 * sec}},
	{"reset of another policy", 429, "RateLimit: a;r=9;t=60, b;t=25", Answer{Spent: 25 * sec, Count: count(9, 0, 60*sec)}},
	{"reset of another count on a success", 200, "X-RateLimit-Remaining-Requests: 9\nX-RateLimit-Reset-Tokens: 25", Answer{}},

	// Resets that may have been rounded down.
	{"whole epoch", 200, plain("0", "1798200009"), Answer{Count: coarse(count(0, 0, 9*sec))}},
	{"whole epoch, now", 200, plain("0", "1798200000"), Answer{Count: coarse(count(0, 0, 0))}},
	{"whole epoch, surely past", 200, plain("0", "1798199999"), Answer{Count: count(0, 0, 0)}},
	{"whole timestamp", 200, plain("0", "2026-12-25T12:00:09Z"), Answer{Count: coarse(count(0, 0, 9*sec))}},
	{"date", 200, plain("0", "Fri, 25 Dec 2026 12:00:09 GMT"), Answer{Count: coarse(count(0, 0, 9*sec))}},
	{"decimal epoch", 200, plain("0", "1798200009.000"), Answer{Count: count(0, 0, 9*sec)}},
	{"epoch in milliseconds", 200, plain("0", "1798200009000"), Answer{Count: count(0, 0, 9*sec)}},
	{"spent tokens", 200, pair("X-RateLimit-*-Tokens", "0", "1798200009"), Answer{Spent: 9 * sec, Coarse: true}},
	{"a bare reset", 429, "X-RateLimit-Reset: 1798200009", Answer{Spent: 9 * sec}},
	{"no wait", 200, plain("0", "0"), Answer{Count: count(0, 0, 0)}},

	// Limits that say there is no quota.
	{"limit of -1", 200, triple("-1", "0", "30"), Answer{}},
	{"limit of -1 with room", 200, triple("-1", "3", "30"), Answer{}},
	{"limit of -1 on a refusal", 429, triple("-1", "0", "30"), Answer{}},
	{"limit of -1 with no count", 429, "X-RateLimit-Limit: -1\nX-RateLimit-Reset: 30", Answer{}},
	{"limit of 0", 200, triple("0", "0", "30"), Answer{}},
	{"limit of 0 on a 304", 304, triple("0", "0", "30"), Answer{}},
	{"limit of 0 on a refusal", 429, triple("0", "0", "30"), Answer{Count: count(0, 0, 30*sec)}},
	{"no quota of tokens", 200, "X-RateLimit-Limit-Tokens: -1\n" + pair("X-RateLimit-*-Tokens", "0", "9") + triple("9", "4", "30"), Answer{Count: count(4, 9, 30*sec)}},
	{"no quota on one line", 200, triple("-1", "0", "900") + triple("9", "4", "30"), Answer{Count: count(4, 9, 30*sec)}},
	{"no quota in a dictionary", 200, "RateLimit: limit=-1, remaining=0, reset=7", Answer{}},
	{"no quota in a policy", 200, "RateLimit: a;r=0;t=7\nRateLimit-Policy: a;q=0", Answer{}},

	// Commas that join nothing.
	{"thousands", 200, triple("5,000", "4,999", "30"), Answer{}},
	{"not thousands", 200, plain("4,999", "30,60"), Answer{Count: count(4, 0, 30*sec)}},
}

func TestUsual(t *testing.T) {
	for _, tt := range usualTests {
		t.Run(tt.name, func(t *testing.T) {
			for spelling, spell := range spellings {
				if got := new(Reader).Usual(tt.status, respell(parseHeader(tt.header), spell), noon); got != tt.want {
					t.Errorf("%s keys: got %+v, want %+v", spelling, got, tt.want)
				}
			}
		})
	}
}

func TestNamesOfAReset(t *testing.T) {
	for reset, want := range map[string]time.Duration{
		"ResetAt: 1798200042000": 42 * sec, "Resets-At: 1798200042": 42 * sec, "ResetsAt: 1798200042": 42 * sec,
		"Reset-Timestamp: 1798200042": 42 * sec, "Reset-Epoch: 1798200042": 42 * sec, "ResetDate: 2026-12-25T12:00:42Z": 42 * sec,
		"ResetAfter: 42": 42 * sec, "ResetIn: 42": 42 * sec, "Resets: 42": 42 * sec,
		"ResetSeconds: 42": 42 * sec, "Reset-In-Seconds: 42": 42 * sec,
		"ResetMs: 42": 42 * ms, "ResetAfterMs: 42": 42 * ms, "Reset-After-Millis: 42": 42 * ms, "Reset-At-Ms: 1798200042000": 42 * sec,
		"Resettable: 42": 0, "ResetInterval: 42": 0, "Reset-Attempts: 42": 0,
	} {
		header := parseHeader("Acme-RateLimit-Remaining: 0\nAcme-RateLimit-" + reset)
		if got := new(Reader).Usual(200, header, noon).Count.ResetIn; got != want {
			t.Errorf("%s: got %v, want %v", reset, got, want)
		}
	}
}

func TestSecondsOrMilliseconds(t *testing.T) {
	perSecond, perMinute, perHour := declaring(Declared{sec, 10}), declaring(Declared{time.Minute, 600}), declaring(Declared{time.Hour, 5000})
	for _, tt := range []struct {
		name   string
		reader *Reader
		header string
		want   time.Duration
	}{
		{"far too long, and fits", perMinute, plain("0", "42000"), 42 * sec},
		{"a little over the window", perMinute, plain("0", "60400"), 60400 * ms},
		{"in a window of a second", perSecond, plain("0", "700"), 700 * ms},
		{"in a window of an hour", perHour, plain("0", "1800000"), 30 * time.Minute},
		{"short, beside the declared limit", perMinute, triple("600", "0", "800"), 800 * ms},
		{"beside a limit with room to spare", perMinute, triple("1000", "0", "42000"), 42 * sec},

		{"no window", new(Reader), plain("0", "42000"), 42000 * sec},
		{"within the window", perMinute, triple("600", "0", "42"), 42 * sec},
		{"a minute's quota", perSecond, plain("0", "60"), 60 * sec},
		{"a quarter hour's quota", perMinute, plain("0", "900"), 900 * sec},
		{"an hour's quota, by its limit", perMinute, triple("5000", "0", "3000"), 3000 * sec},
		{"a day's quota, by its limit", perMinute, triple("100000", "0", "42000"), 42000 * sec},
		{"a day's quota", perHour, plain("0", "86000"), 86000 * sec},
		{"too long either way", perMinute, plain("0", "86000"), 86000 * sec},
		{"a fraction", perMinute, plain("0", "42000.5"), 42000500 * ms},
		{"a duration", perMinute, plain("0", "42000s"), 42000 * sec},
		{"an epoch", perMinute, plain("0", "1798242000"), 42000 * sec},
		{"seconds by name", perMinute, "RateLimit-Remaining: 0\nRateLimit-Reset-Seconds: 42000", 42000 * sec},
		{"seconds by the standard", perMinute, "RateLimit: a;r=0;t=42000", 42000 * sec},
	} {
		if got := tt.reader.Usual(200, parseHeader(tt.header), noon).Count.ResetIn; got != tt.want {
			t.Errorf("%s: got %v, want %v", tt.name, got, tt.want)
		}
	}
	if got := perMinute.Usual(429, parseHeader("Retry-After: 42000"), noon).RetryAfter; got != 42000*sec {
		t.Errorf("Retry-After is always seconds: got %v", got)
	}
}

func TestJoinedLinesMeanTheSameAsSeparateOnes(t *testing.T) {
	const date, old = "Fri, 25 Dec 2026 12:00:%s GMT", "Friday, 25-Dec-26 12:00:%s GMT"
	at := func(form, second string) string { return strings.Replace(form, "%s", second, 1) }
	for text, want := range map[string]Answer{
		"Retry-After: 5\nRetry-After: 8":                                                             {RetryAfter: 8 * sec},
		"Retry-After-Ms: 50\nRetry-After-Ms: 20":                                                     {RetryAfter: 50 * ms},
		"Retry-After: " + at(date, "20") + "\nRetry-After: 5":                                        {RetryAfter: 20 * sec},
		"Retry-After: 5\nRetry-After: " + at(date, "20") + "\nRetry-After: " + at(old, "30"):         {RetryAfter: 30 * sec},
		"Retry-After: Fri Dec 25 12:00:09 2026\nRetry-After: 5":                                      {RetryAfter: 9 * sec},
		"Retry-After: " + at(date, "30") + "\nDate: " + at(date, "10") + "\nDate: " + at(date, "11"): {RetryAfter: 20 * sec},
		triple("100", "50", "60") + triple("10", "0", "7"):                                           {Count: count(0, 10, 7*sec)},
		plain("0", at(date, "07")) + plain("0", at(date, "40")):                                      {Count: coarse(count(0, 0, 40*sec))},
		plain("", "") + plain("3;w=60", "1m"):                                                        {Count: count(3, 0, time.Minute)},
		"RateLimit: a;r=5;t=60\nRateLimit: b;r=0;t=7":                                                {Count: count(0, 0, 7*sec)},
		"RateLimit: remaining=0\nRateLimit: reset=7":                                                 {Count: count(0, 0, 7*sec)},
		"Age: 0\nAge: 3\n" + plain("0", "7"):                                                         {},
	} {
		for _, comma := range []string{"", ",", ", "} {
			header := parseHeader(text)
			for key, lines := range header {
				if comma != "" {
					header[key] = []string{strings.Join(lines, comma)}
				}
			}
			if got := new(Reader).Usual(429, header, noon); got != want {
				t.Errorf("%q: got %+v, want %+v", header, got, want)
			}
		}
	}
}

func TestUsualLeavesFollowedCountsAlone(t *testing.T) {
	llm := pair("X-RateLimit-*-Requests", "9", "1s") + pair("X-RateLimit-*-Tokens", "0", "30s")
	for _, tt := range []struct {
		followed, header string
		want             Answer
	}{
		{"x-ratelimit-remaining-tokens", llm, Answer{Count: count(9, 0, sec)}},
		{"x-ratelimit-remaining-requests", llm, Answer{Spent: 30 * sec}},
		{"x-ratelimit-remaining-tokens x-ratelimit-remaining-requests", llm, Answer{}},
		{"x-ratelimit-remaining", llm, Answer{Spent: 30 * sec, Count: count(9, 0, sec)}},
		{"X-RateLimit-Used", triple("9", "0", "30") + "X-RateLimit-Used: 9", Answer{}},
		{"RateLimit", "RateLimit: a;r=0;t=9\nRetry-After: 5", Answer{RetryAfter: 5 * sec}},
	} {
		r := Reader{Followed: strings.Fields(tt.followed)}
		if got := r.Usual(429, respell(parseHeader(tt.header), http.CanonicalHeaderKey), noon); got != tt.want {
			t.Errorf("following %s: got %+v, want %+v", tt.followed, got, tt.want)
		}
	}
}

func TestRetryAfterNeedsNoStatus(t *testing.T) {
	for text, want := range map[string]time.Duration{"Retry-After: 5": 5 * sec, "retry-after-ms: 5": 5 * ms, plain("0", "5"): 0} {
		if got := RetryAfter(parseHeader(text), noon); got != want {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func TestCommonHeadersCostNoAllocation(t *testing.T) {
	r := declaring(Declared{time.Hour, 5000})
	for _, text := range []string{
		triple("5000", "4987", "1798203000"),
		triple("5000", "4987", "30") + "X-RateLimit-Used: 13\nX-RateLimit-Resource: core",
		triple("5000", "4987", "6m0s"),
		triple("5000", "4987", "2026-12-25T12:00:09Z"),
	} {
		header := respell(parseHeader(ordinary+text), http.CanonicalHeaderKey)
		n := testing.AllocsPerRun(100, func() {
			r.Usual(200, header, noon)
			r.Follow("X-RateLimit-Remaining", 200, header, noon)
		})
		if n != 0 {
			t.Errorf("%q: %v allocations", text, n)
		}
	}
}
