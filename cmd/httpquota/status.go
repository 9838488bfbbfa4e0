package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/httpquota/httpquota"
)

const watchInterval = 2 * time.Second

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status FILE [RULE [KEY...]]",
		Short: "Show usage, pauses and waiting calls",
		Long: `Show usage, pauses and waiting calls across all replicas. It spends no quota.
On a terminal, a rule with many buckets gets a summary and its worst few.`,
		Example: `  httpquota status rules.yaml --watch
  httpquota status rules.yaml --throttled
  httpquota status rules.yaml --where label:customer=acme
  httpquota status rules.yaml search "Bearer $TOKEN"
  httpquota status rules.yaml --json | jq '[.rules[].buckets[].waiters] | add'`,
		Args: cobra.MinimumNArgs(1),
	}
	var v view
	watching := cmd.Flags().BoolP("watch", "w", false, "refresh every 2 seconds until interrupted")
	asJSON := cmd.Flags().Bool("json", false, "print one line of JSON in place of the table")
	all := cmd.Flags().Bool("all", false, "list every bucket on a terminal too, in place of a summary")
	cmd.Flags().BoolVar(&v.throttled, "throttled", false, "show only the buckets that are spent, paused or waited for")
	cmd.Flags().IntVar(&v.top, "top", 0, "show only the `N` fullest buckets of each rule, fullest first")
	cmd.MarkFlagsMutuallyExclusive("all", "top")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("top") && v.top < 1 {
			return errors.New("--top needs a number of buckets, 1 or more")
		}
		return nil
	}
	return withTarget(cmd, func(cmd *cobra.Command, t target) error {
		w, write := cmd.OutOrStdout(), writeTable
		if *asJSON {
			write = writeJSON
		} else if *watching {
			write = redrawTable
		}
		v.summarize = isTerminal(w) && !*asJSON && !*all
		show := func(statuses []ruleStatus) error {
			for i := range statuses {
				v.narrow(&statuses[i])
			}
			return write(w, statuses)
		}
		if *watching {
			return watch(cmd, t, show)
		}
		statuses, err := t.status(cmd.Context())
		if err != nil {
			return err
		}
		return show(statuses)
	})
}

// A ruleStatus is a rule and those of its buckets that are to be shown.
type ruleStatus struct {
	rule httpquota.Rule
	httpquota.Status

	summary  string // of all the buckets, if only the worst are shown
	whyEmpty string // what to say if a filter left no bucket
}

func (t target) status(ctx context.Context) ([]ruleStatus, error) {
	statuses := make([]ruleStatus, len(t.rules))
	for i, r := range t.rules {
		status, err := t.lim.Status(ctx, r.Name, t.key...)
		if err != nil {
			return nil, err
		}
		statuses[i] = ruleStatus{rule: r, Status: status}
		if t.where != nil {
			statuses[i].Buckets = slices.DeleteFunc(status.Buckets, func(b httpquota.BucketStatus) bool { return !t.where.holds(b) })
			statuses[i].whyEmpty = "no stored bucket has that value"
		}
	}
	return statuses, nil
}

// watch carries on through failures of Redis, which is when it is most wanted.
func watch(cmd *cobra.Command, t target, show func([]ruleStatus) error) error {
	ctx := cmd.Context()
	for ctx.Err() == nil {
		if statuses, err := t.status(ctx); err == nil {
			if err := show(statuses); err != nil {
				return err
			}
		} else if ctx.Err() == nil {
			printError(cmd.ErrOrStderr(), err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(watchInterval):
		}
	}
	return nil
}

// redrawTable replaces the last table on a terminal, and follows it in a file or pipe.
func redrawTable(w io.Writer, statuses []ruleStatus) error {
	const clearScreen = "\x1b[H\x1b[2J"
	if isTerminal(w) {
		fmt.Fprint(w, clearScreen)
	}
	fmt.Fprintln(w, time.Now().Format(time.TimeOnly))
	return writeTable(w, statuses)
}
