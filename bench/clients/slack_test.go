package clients

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/slack-go/slack"
)

// slack-go sends the token and the channel in a form, with no Authorization header.
func TestSlackRecipeTellsWorkspacesAndChannelsApart(t *testing.T) {
	provider := roundTripper(func(req *http.Request) (*http.Response, error) {
		defer req.Body.Close()
		answer := fmt.Sprintf(`{"ok": true, "channel": %q}`, req.Clone(req.Context()).PostFormValue("channel"))
		return &http.Response{StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Body: io.NopCloser(strings.NewReader(answer))}, nil
	})
	for name, test := range map[string]struct {
		workspaces, channels int
		waits                bool
	}{
		"many workspaces": {20, 1, false},
		"many channels":   {1, 20, false},
		"one of each":     {1, 1, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				httpClient := loadRecipe(t, "slack").Client(&http.Client{Transport: provider})
				start := time.Now()
				var wg sync.WaitGroup
				for i := range 20 {
					wg.Go(func() {
						client := slack.New(fmt.Sprint("token-", i%test.workspaces), slack.OptionHTTPClient(httpClient))
						channel := fmt.Sprint("C", i%test.channels)
						if got, _, err := client.PostMessageContext(t.Context(), channel, slack.MsgOptionText("Hello.", false)); got != channel || err != nil {
							t.Errorf("posted to %q, %v, want %q", got, err, channel)
						}
					})
				}
				wg.Wait()
				if took := time.Since(start); test.waits && took < 19*time.Second || !test.waits && took > 0 {
					t.Errorf("20 posts took %v", took)
				}
			})
		})
	}
}
