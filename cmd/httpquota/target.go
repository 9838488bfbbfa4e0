package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/httpquota/httpquota"
)

const keyHelp = `KEY names one bucket by its plain values, one for each of the rule's per keys and
in that order. Without any, the command is about the whole rule. --where picks
the stored buckets that have a visible value, in RULE or else in every rule.`

// A target is what "FILE [RULE [KEY...]]" names, and a Limiter that reaches it.
type target struct {
	lim   *httpquota.Limiter
	rules []httpquota.Rule // the one named, or else all that --where can apply to, or else all
	key   []string
	where *where // may be nil
}

// withTarget completes a command that acts on Redis.
func withTarget(cmd *cobra.Command, act func(*cobra.Command, target) error) *cobra.Command {
	// REDIS_URL is not the flag's default, which --help would print.
	redisURL := cmd.Flags().String("redis", "", "the `URL` of Redis (default $REDIS_URL)")
	namespace := cmd.Flags().String("namespace", "", "the `NAME` that the replicas use as namespace, if it is not the file's")
	condition := cmd.Flags().String("where", "", "only the buckets with this visible `KEY=VALUE`, such as label:customer=acme")
	cmd.Long += "\n\n" + keyHelp + "\n\n" + redisHelp
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := load(cmd, args[0])
		if err != nil {
			return err
		}
		t, err := selectTarget(cfg.Rules, args[1:])
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("where") {
			if t, err = t.narrowedTo(*condition); err != nil {
				return err
			}
		}
		url := cmp.Or(*redisURL, os.Getenv("REDIS_URL"))
		if url == "" {
			return errors.New("no Redis is named: pass --redis, or set REDIS_URL")
		}
		connecting, cancel := context.WithTimeout(cmd.Context(), patience)
		defer cancel()
		client, err := connect(connecting, url)
		if err != nil {
			return err
		}
		defer client.Close()
		cfg.Namespace, cfg.StoreTimeout = cmp.Or(*namespace, cfg.Namespace), patience
		if t.lim, err = httpquota.New(httpquota.NewRedisStore(client), cfg); err != nil {
			return err
		}
		defer t.lim.Close()
		if err := t.lim.Ping(connecting); err != nil {
			return exitError{exitRedis, fmt.Errorf("cannot use Redis: %w", err)}
		}

		err = act(cmd, t)
		if errors.Is(err, httpquota.ErrStoreUnavailable) || err != nil && cmd.Context().Err() != nil {
			return exitError{exitRedis, err}
		}
		return err
	}
	return cmd
}

func selectTarget(rules []httpquota.Rule, args []string) (target, error) {
	if len(args) == 0 {
		return target{rules: rules}, nil
	}
	names := make([]string, len(rules))
	for i, r := range rules {
		names[i] = r.Name
	}
	i := slices.Index(names, args[0])
	if i < 0 { // not quoted, as it may be a key value whose rule was left out
		return target{}, fmt.Errorf("the file has no such rule: its rules are %.1000s", strings.Join(names, ", "))
	}
	r, key := rules[i], args[1:]
	if len(key) > 0 && len(key) != len(r.Per) {
		return target{}, fmt.Errorf("rule %q has %d per keys [%s], so it cannot take %d values", r.Name, len(r.Per), join(r.Per, ", "), len(key))
	}
	return target{rules: rules[i : i+1], key: key}, nil
}
