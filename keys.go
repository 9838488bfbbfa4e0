package httpquota

import (
	"crypto/sha256"
	"encoding/binary"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/pattern"
)

// A Key picks a value out of a call, such as its token or its shop. In [Rule.Per]
// it partitions the calls: each value gets a bucket of its own, and the calls that
// lack one share a bucket. Values are hashed, and appear in no Redis key, error,
// log or event; see [Key.Visible]. One may be up to 64 KiB long.
type Key struct {
	source  keySource
	name    string
	fn      func(*http.Request) string
	visible bool
}

// A keySource is where a Key's value comes from. The names are hashed into the
// IDs of stored buckets, so they must not change.
type keySource string

const (
	fromHeader keySource = "header"
	fromQuery  keySource = "query"
	fromParam  keySource = "param"
	fromLabel  keySource = "label"
	fromHost   keySource = "host"
	fromPath   keySource = "path"
	fromFunc   keySource = "func"
	fromBody   keySource = "body"
)

// ByHeader partitions by a request header. A token that rotates is a bad key,
// as each new token gets a fresh bucket: use [ByLabel] with the account's name.
func ByHeader(name string) Key {
	return Key{source: fromHeader, name: http.CanonicalHeaderKey(name)}
}

// ByQuery partitions by a query parameter.
func ByQuery(name string) Key { return Key{source: fromQuery, name: name} }

// ByParam partitions by a {name} in the host or path of the matching pattern.
func ByParam(name string) Key { return Key{source: fromParam, name: name} }

// ByLabel partitions by a label from [WithLabel]. It is the only key that
// works with [Limiter.Acquire].
func ByLabel(name string) Key { return Key{source: fromLabel, name: name} }

// ByHost partitions by the URL's host, in lower case, and any port that is not the default.
func ByHost() Key { return Key{source: fromHost} }

// ByPath partitions by the URL's path, cleaned, and unescaped but for %2F and %25.
func ByPath() Key { return Key{source: fromPath} }

// ByFunc partitions by what fn returns. It must be safe for concurrent use,
// and must not read the body or change the request.
func ByFunc(fn func(*http.Request) string) Key { return Key{source: fromFunc, fn: fn} }

// ByBody partitions by a field of the request's body: a path in JSON, such as
// "model" or "metadata.user_id", or the name of a form field. The value is
// a string, number or boolean. Only a body of up to 64 MiB whose Content-Type
// is JSON or a URL-encoded form is read, and the provider gets the same bytes.
func ByBody(field string) Key { return Key{source: fromBody, name: field} }

// Visible says that the key's values are no secret. Each bucket then stores the
// first 256 bytes of its value, which [Limiter.Status] shows. The bucket stays the
// same. Authorization, Proxy-Authorization and Cookie cannot be made visible.
func (k Key) Visible() Key {
	k.visible = true
	return k
}

// String describes the key as a rules file spells it, as in "header:Authorization".
func (k Key) String() string {
	if k.name == "" {
		return string(k.source)
	}
	return string(k.source) + ":" + k.name
}

// value returns the key's value for a call that matched r, or "". It is not for a key in the body.
func (k *Key) value(r *rule, req *http.Request, opts *options) string {
	switch k.source {
	case fromHeader:
		return headerValue(req.Header, k.name)
	case fromQuery:
		return req.URL.Query().Get(k.name)
	case fromLabel:
		return opts.labels[k.name]
	case fromHost:
		return pattern.Host(req.URL)
	case fromPath:
		return pattern.Path(req.URL)
	case fromFunc:
		return k.fn(req)
	}
	for _, p := range r.match {
		if p.HasParam(k.name) && (len(r.match) == 1 || p.Match(req.Method, req.URL)) {
			return p.Param(k.name, req.URL)
		}
	}
	return ""
}

// headerValue is Header.Get, also for a header that an SDK wrote into the map in another case.
func headerValue(h http.Header, canonical string) string {
	if values := h[canonical]; len(values) > 0 {
		return values[0]
	}
	for name, values := range h {
		if len(values) > 0 && strings.EqualFold(name, canonical) {
			return values[0]
		}
	}
	return ""
}

// problem says what is wrong with the key as one of r's, if anything.
func (k *Key) problem(r *rule) string {
	mayCapture := func(p *pattern.Pattern) bool { return p == nil || p.HasParam(k.name) }
	switch {
	case k.source == "":
		return "is the zero Key: make one with ByHeader or its like"
	case k.source != fromLabel && len(r.Match) == 0:
		return "needs a request, and the rule matches none: add a Match pattern, or use a label"
	case k.source == fromFunc && k.fn == nil:
		return "the function is nil: pass one that returns the call's partition"
	case k.source == fromFunc, k.source == fromHost, k.source == fromPath:
	case k.source == fromBody:
		return pathProblem(k.name)
	case k.name == "":
		return "the name is empty: name the " + string(k.source) + " to partition by"
	case k.source == fromHeader && !httpguts.ValidHeaderFieldName(k.name):
		return "is not a valid header name: give the name alone, such as Authorization"
	case k.source == fromHeader && k.name == "Host":
		return "net/http keeps Host out of the headers: partition by host instead"
	case k.source == fromHeader && k.visible && slices.Contains([]string{"Authorization", "Proxy-Authorization", "Cookie"}, k.name):
		return "holds a credential, and so cannot be visible: partition by a label that names the account"
	case k.source == fromParam && !slices.ContainsFunc(r.match, mayCapture):
		return "no Match pattern captures it: write its name in braces in the host or path"
	}
	return ""
}

func (r *rule) compileKeys(v *validator) {
	r.seed = appendText(nil, r.Name)
	if len(r.Per) > 0 {
		r.whole = digest(r.seed)
	}
	r.seed = binary.AppendUvarint(r.seed, uint64(len(r.Per)))
	for i, k := range r.Per {
		if problem := k.problem(r); problem != "" {
			v.failAt("Per", i, "%.128q: %s", k, problem)
		}
		r.seed = appendText(r.seed, k.String())
	}
	r.sole = digest(r.seed)
	if problem := r.FairBy.problem(r); r.FairBy.source != "" && problem != "" {
		v.fail("FairBy", "%.128q: %s", r.FairBy, problem)
	}
}

// bucket returns the ID of the bucket with the given value for each of r.Per.
func (r *rule) bucket(values []string) engine.ID {
	if len(values) == 0 {
		return r.sole
	}
	if last := r.lastBucket.Load(); last != nil && slices.Equal(last.values, values) {
		return last.id
	}
	text := append(make([]byte, 0, 256), r.seed...)
	for _, value := range values {
		text = appendText(text, value)
	}
	id := digest(text)
	if rand.Uint32()%16 == 0 { // now and then, so that a rule with many buckets pays little for it
		last := &hashed{id: id}
		for _, value := range values {
			last.values = append(last.values, strings.Clone(value))
		}
		r.lastBucket.Store(last)
	}
	return id
}

// hashed is some key values and their bucket. Most rules see the same token again and again.
type hashed struct {
	values []string
	id     engine.ID
}

// appendText prefixes s with its length, so that no two lists of texts run together alike.
func appendText(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func digest(text []byte) engine.ID {
	sum := sha256.Sum256(text)
	return engine.ID(sum[:])
}
