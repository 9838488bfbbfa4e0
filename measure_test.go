package httpquota_test

import (
	"testing"
	"time"

	"github.com/httpquota/httpquota"
)

func TestMeasureIsSpelledAsInARulesFile(t *testing.T) {
	m := httpquota.MaxOf(httpquota.SumOf(httpquota.TextTokens(), httpquota.JSONField("a.0")), httpquota.JSONField("max_tokens"))
	equal(t, "measure", m.String(), "{max: [{sum: [text_tokens, field:a.0]}, field:max_tokens]}")
	equal(t, "key", httpquota.ByBody("model").String(), "body:model")
}

func TestBadPathsAndMeasuresAreRejected(t *testing.T) {
	problem := func(change func(*httpquota.Rule)) error {
		r := rule(httpquota.FixedWindow(1, time.Second))
		change(&r)
		_, err := httpquota.New(httpquota.NewMemoryStore(), failFast(r))
		return err
	}
	for _, path := range []string{"", ".a", "a.", "a..b", "a.#", "a.*", "a?", "a|b", "@this", "$.a", "a[0]", `a\.b`, "!true", "{a}", "a b"} {
		const fix = "dots between them"
		wantText(t, problem(func(r *httpquota.Rule) { r.Per = []httpquota.Key{httpquota.ByBody(path)} }), "Per", fix)
		wantText(t, problem(func(r *httpquota.Rule) { r.Estimate = httpquota.JSONField(path) }), "Estimate", fix)
		wantText(t, problem(func(r *httpquota.Rule) { r.Usage = httpquota.SumOf(httpquota.JSONField(path)) }), "Usage", fix)
	}
	wantText(t, problem(func(r *httpquota.Rule) { r.Match, r.Usage = nil, httpquota.TextTokens() }), "Usage", "add a Match pattern")
	for want, m := range map[string]httpquota.Measure{
		"at least one": httpquota.MaxOf(),
		"zero Measure": httpquota.SumOf(httpquota.Measure{}),
		"is nil":       httpquota.MeasureFunc("f", nil),
		"no name":      httpquota.MeasureFunc("", func([]byte) (int, bool) { return 0, false }),
	} {
		wantText(t, problem(func(r *httpquota.Rule) { r.Estimate = m }), want)
	}
}
