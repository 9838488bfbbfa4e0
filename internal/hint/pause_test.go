package hint

import (
	"net/http"
	"time"
)

// A Hint is an Answer reduced to what it causes: a pause, a back-off, or a count
// above zero. Most of the cases are easiest to state that way.
type Hint struct {
	Pause     time.Duration
	Backoff   bool
	Remaining int64
	Reset     time.Duration
}

// Read returns the hint in a response, for a rule of which nothing is known.
func Read(status int, header http.Header, now func() time.Time) Hint {
	a := new(Reader).Usual(status, header, now)
	h := Hint{Pause: a.Spent}
	if a.Count.Remaining == 0 {
		h.Pause = max(h.Pause, a.Count.ResetIn)
	} else if a.Count.ResetIn > 0 {
		h.Remaining, h.Reset = a.Count.Remaining, a.Count.ResetIn
	}
	if a.RetryAfter > 0 {
		h.Pause = a.RetryAfter
	}
	h.Backoff = status == http.StatusTooManyRequests && h.Pause == 0
	return h
}
