package httpquota_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/httpquota/httpquota"
)

// pointsInBody is a Feedback function for a provider that reports its points in the body.
func pointsInBody(r *httpquota.Reply) httpquota.Verdict {
	var body struct {
		Points *struct{ Spent, Left, ResetSeconds int }
	}
	if json.Unmarshal(r.Body(), &body) != nil || body.Points == nil {
		return httpquota.AsUsual()
	}
	resetIn := time.Duration(body.Points.ResetSeconds) * time.Second
	return httpquota.AsUsual().Remaining(body.Points.Left, resetIn).Cost(body.Points.Spent)
}

// A Feedback function needs no Limiter to be tested, since verdicts are comparable.
func ExampleNewReply() {
	body := `{"points": {"spent": 12, "left": 88, "resetSeconds": 30}}`
	reply := httpquota.NewReply(&http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(body))})
	fmt.Println(pointsInBody(reply) == httpquota.AsUsual().Remaining(88, 30*time.Second).Cost(12))
	// Output: true
}

// GitHub charges nothing for a 304, and asks for a pause in the body of a 403.
func ExampleReplyCase() {
	api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNotModified)
	}))
	defer api.Close()
	lim := exampleLimiter(httpquota.Rule{
		Name:   "github",
		Match:  []string{api.URL},
		Limits: []httpquota.Limit{httpquota.FixedWindow(1, time.Hour)},
		Replies: []httpquota.ReplyCase{
			{Status: []int{304}, Then: httpquota.AsUsual().Cost(0)},
			{Status: []int{403, 429}, Body: "secondary rate limit", Then: httpquota.PauseFor(time.Minute)},
		},
	})
	defer lim.Close()
	client := lim.Client(nil)

	for range 3 {
		resp, err := client.Get(api.URL)
		if err != nil {
			fmt.Println(err)
			return
		}
		resp.Body.Close()
		fmt.Println(resp.Status)
	}
	// Output:
	// 304 Not Modified
	// 304 Not Modified
	// 304 Not Modified
}
