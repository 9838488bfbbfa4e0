package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/httpquota/httpquota/internal/operator"
)

func pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause FILE RULE [KEY...] --for DURATION",
		Short: "Hold a rule's calls on every replica",
		Long:  "Hold the calls of a rule or bucket on every replica. A longer pause stays as it is.",
		Example: `  httpquota pause rules.yaml search --for 10m
  httpquota pause rules.yaml search "Bearer $TOKEN" --for 1h30m
  httpquota pause rules.yaml --where label:customer=acme --for 10m`,
		Args: ruleOrWhere,
	}
	var length time.Duration
	cmd.Flags().DurationVar(&length, "for", 0, "how long to pause, such as 90s, 10m or 2h (required)")
	cobra.CheckErr(cmd.MarkFlagRequired("for"))
	return withTarget(cmd, func(cmd *cobra.Command, t target) error {
		err := t.each(cmd, func(ctx context.Context, rule, what string) error {
			err := t.lim.Pause(ctx, length, rule, t.key...)
			if err == nil {
				cmd.Printf("Paused %s for %v.\n", what, length)
			}
			return err
		})
		if err == nil && t.where != nil {
			cmd.PrintErrln("note: --where finds only the buckets that are stored now: to pause one that has had no recent calls, give its RULE and KEY")
		}
		return err
	})
}

func resumeCommand() *cobra.Command {
	return withTarget(&cobra.Command{
		Use:   "resume FILE RULE [KEY...]",
		Short: "Lift a rule's pauses",
		Long: `Lift the pauses of a rule or bucket, the provider's too, and forget the provider's
count and the learned pace. Resuming one bucket does not lift a pause of its whole rule.`,
		Example: `  httpquota resume rules.yaml search
  httpquota resume rules.yaml --where label:customer=acme`,
		Args: ruleOrWhere,
	}, func(cmd *cobra.Command, t target) error {
		return t.each(cmd, func(ctx context.Context, rule, what string) error {
			if err := t.lim.Resume(ctx, rule, t.key...); err != nil {
				return err
			}
			cmd.Printf("Resumed %s.\n", what)
			if len(t.key) == 0 && t.where == nil {
				return nil
			}
			status, err := t.lim.Status(ctx, rule, t.key...)
			if err == nil && len(status.Buckets) > 0 && status.Buckets[0].PausedFor > 0 {
				cmd.PrintErrf("note: it is still paused for %s: to lift a pause of the whole rule, give only its RULE\n", roundUp(status.Buckets[0].PausedFor))
			}
			return err
		})
	})
}

func resetCommand() *cobra.Command {
	return withTarget(&cobra.Command{
		Use:   "reset FILE RULE [KEY...]",
		Short: "Forget what a rule has spent",
		Long: `Forget what a rule or bucket has spent, the provider's count and the learned pace.
Pauses and calls in flight stay. The provider forgets nothing, so this can lead to 429s.`,
		Example: `  httpquota reset rules.yaml search "Bearer $TOKEN"
  httpquota reset rules.yaml --where label:customer=acme`,
		Args: ruleOrWhere,
	}, func(cmd *cobra.Command, t target) error {
		return t.each(cmd, func(ctx context.Context, rule, what string) error {
			err := t.lim.Reset(ctx, rule, t.key...)
			if err == nil {
				cmd.Printf("Reset %s.\n", what)
			}
			return err
		})
	})
}

// ruleOrWhere keeps a command from acting on every bucket of every rule.
func ruleOrWhere(cmd *cobra.Command, args []string) error {
	if len(args) == 1 && !cmd.Flags().Changed("where") {
		return errors.New("name a RULE after the file, or pick buckets with --where")
	}
	return cobra.MinimumNArgs(1)(cmd, args)
}

// each calls act for every rule in which the target has something, with words
// for what that is. Under --where, act's context narrows the Limiter's methods
// to the buckets that were found.
func (t target) each(cmd *cobra.Command, act func(ctx context.Context, rule, what string) error) error {
	ctx, rule := cmd.Context(), t.rules[0].Name
	switch {
	case len(t.key) > 0:
		return act(ctx, rule, fmt.Sprintf("one bucket of rule %q", rule))
	case t.where == nil:
		return act(ctx, rule, fmt.Sprintf("rule %q", rule))
	}
	statuses, err := t.status(ctx)
	if err != nil {
		return err
	}
	for _, s := range statuses {
		if len(s.Buckets) == 0 {
			cmd.Printf("Rule %q has no stored bucket with that value.\n", s.rule.Name)
			continue
		}
		ids := make([]string, len(s.Buckets))
		for i, b := range s.Buckets {
			ids[i] = b.ID
		}
		what := fmt.Sprintf("%s of rule %q", count(len(ids), "bucket"), s.rule.Name)
		if err := act(operator.WithBuckets(ctx, ids), s.rule.Name, what); err != nil {
			return err
		}
	}
	return nil
}
