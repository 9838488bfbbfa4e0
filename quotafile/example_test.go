package quotafile_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net/http"

	"github.com/httpquota/httpquota"
	"github.com/httpquota/httpquota/quotafile"
)

// rulesFile could come from a //go:embed line, or from a configuration service.
var rulesFile = []byte(`rules: {name: search, match: api.github.com/search/, limits: {sliding: 30/min}}`)

func ExampleParse() {
	cfg, err := quotafile.Parse("rules.yaml", rulesFile)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println(cfg.Rules[0].Name, cfg.Rules[0].Limits)
	// Output: search [30 in any 1m]
}

func ExampleWatcher() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	store := httpquota.NewMemoryStore()

	rules := &quotafile.Watcher{
		Path: "/etc/quota/rules.yaml",
		OnReload: func(err error) {
			if err != nil {
				slog.Error("keeping the old quota rules", "error", err)
			}
		},
	}
	cfg, err := rules.Load()
	if err != nil {
		log.Print(err)
		return
	}
	lim, err := httpquota.New(store, cfg)
	if err != nil {
		log.Print(err)
		return
	}
	defer lim.Close()
	go rules.Run(ctx, lim)
}

func ExampleWatcher_amend() {
	rules := &quotafile.Watcher{
		Path: "/etc/quota/rules.yaml",
		Amend: func(cfg *httpquota.Config) error {
			for i, rule := range cfg.Rules {
				if rule.Name == "stripe" {
					cfg.Rules[i].Feedback = ignoreLockTimeouts
				}
			}
			return nil
		},
	}
	if _, err := rules.Load(); err != nil {
		log.Print(err)
	}
}

func ignoreLockTimeouts(r *httpquota.Reply) httpquota.Verdict {
	if r.StatusCode == http.StatusTooManyRequests && r.Header.Get("Stripe-Rate-Limited-Reason") == "" {
		return httpquota.Ignore()
	}
	return httpquota.AsUsual()
}
