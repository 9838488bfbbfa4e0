package body

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
)

// MaxSize is the most that is kept of one body, or of one event in a stream.
// It is above the 32 to 50 MB that LLM providers accept in a request.
const MaxSize = 64 << 20

// These say why a body of a type that could be read was not.
var (
	ErrTooLarge  = fmt.Errorf("it is larger than %d MiB", MaxSize>>20)
	ErrMalformed = errors.New("it is not what its Content-Type says")
	ErrEncoded   = errors.New("its Content-Encoding is not supported")
)

// A format is a kind of body that this package can read.
type format int

const (
	otherFormat format = iota
	jsonFormat
	formFormat
	eventsFormat
)

func formatOf(h http.Header) format {
	media, _, _ := strings.Cut(h.Get("Content-Type"), ";")
	switch media = strings.ToLower(strings.TrimSpace(media)); {
	case media == "application/json", strings.HasSuffix(media, "+json"):
		return jsonFormat
	case media == "application/x-www-form-urlencoded":
		return formFormat
	case media == "text/event-stream":
		return eventsFormat
	}
	return otherFormat
}

// encodingOf returns the Content-Encoding in lower case, or "" for none.
func encodingOf(h http.Header) string {
	if encoding := strings.ToLower(h.Get("Content-Encoding")); encoding != "identity" {
		return encoding
	}
	return ""
}

// Content is a well-formed JSON document or form. Nothing is found in the zero
// Content. Its methods take paths of names and indexes with dots between them,
// which the caller must have checked: gjson would run anything else as a query.
type Content struct {
	data []byte
	form url.Values // nil for JSON
}

// parse checks data, and keeps it without copying.
func parse(f format, data []byte) (Content, error) {
	if f == formFormat {
		form, err := url.ParseQuery(string(data))
		if err != nil {
			return Content{}, ErrMalformed
		}
		return Content{data, form}, nil
	}
	// gjson's own check recurses without limit, so deep nesting would overflow the stack.
	if !json.Valid(data) {
		return Content{}, ErrMalformed
	}
	return Content{data: data}, nil
}

// Bytes returns the content as it was sent, or nil for the zero Content.
func (c Content) Bytes() []byte { return c.data }

// Field returns the string, number or boolean at path, as text, or else "".
// In a form, the path a.b also finds the field a[b].
func (c Content) Field(path string) string {
	if c.form != nil {
		if name, rest, nested := strings.Cut(path, "."); nested && !c.form.Has(path) {
			path = name + "[" + strings.ReplaceAll(rest, ".", "][") + "]"
		}
		return strings.Clone(c.form.Get(path)) // so that the value does not keep the whole form alive
	}
	switch value := gjson.GetBytes(c.data, path); value.Type {
	case gjson.String:
		return value.Str
	case gjson.Number, gjson.True, gjson.False:
		return value.Raw
	}
	return ""
}

// Number returns the JSON number at path, rounded up, unless it is negative.
// One that is too large for an int is returned as the largest int.
func (c Content) Number(path string) (n int, ok bool) {
	if c.form != nil {
		return 0, false
	}
	switch value := gjson.GetBytes(c.data, path); {
	case value.Type != gjson.Number || value.Num < 0:
		return 0, false
	case value.Num >= math.MaxInt:
		return math.MaxInt, true
	default:
		return int(math.Ceil(value.Num)), true
	}
}
