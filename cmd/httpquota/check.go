package main

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/httpquota/httpquota"
)

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "check FILE",
		Short:   "Check a rules file, and list its rules",
		Long:    "Check a rules file as a replica would, and list its rules. It does not use Redis.",
		Example: "  httpquota check rules.yaml",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := load(cmd, args[0])
			if err != nil {
				return err
			}
			t := newTable(cmd.OutOrStdout(), "RULE", "PER", "LIMITS")
			for _, r := range cfg.Rules {
				t.row(title(r), join(r.Per, ", "), join(r.Limits, "; "))
				noteScope(t, r)
			}
			return t.flush()
		},
	}
}

// noteScope says which calls a rule applies to.
func noteScope(t *table, r httpquota.Rule) {
	if len(r.Match) == 0 {
		t.note("match: no request, so only Acquire reaches it")
	}
	for _, pattern := range r.Match {
		t.note("match: %s", pattern)
	}
	for _, pattern := range r.Except {
		t.note("except: %s", pattern)
	}
	for _, label := range slices.Sorted(maps.Keys(r.When)) {
		if value := r.When[label]; value == "" {
			t.note("when: no label %s", label)
		} else {
			t.note("when: %s=%s", label, value)
		}
	}
}
