package main

import (
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/httpquota/httpquota/examples/recipes"
)

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init [RECIPE]",
		Short: "Print a rules file for a well-known API",
		Long:  "Print a ready-made rules file for a well-known API. With no RECIPE, list them.",
		Example: `  httpquota init
  httpquota init openai > rules.yaml`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: recipeNames(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return listRecipes(cmd.OutOrStdout())
			}
			text, err := readRecipe(strings.TrimSuffix(strings.ToLower(args[0]), ".yaml"))
			if err != nil {
				return fmt.Errorf("there is no such recipe: use one of %s", strings.Join(recipeNames(), ", "))
			}
			_, err = cmd.OutOrStdout().Write(text)
			return err
		},
	}
}

func recipeNames() []string {
	names, _ := fs.Glob(recipes.Files, "*.yaml") // only a bad pattern can fail
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".yaml")
	}
	return names
}

func readRecipe(name string) ([]byte, error) { return recipes.Files.ReadFile(name + ".yaml") }

func listRecipes(w io.Writer) error {
	t := newTable(w, "RECIPE", "FOR")
	for _, name := range recipeNames() {
		text, err := readRecipe(name)
		if err != nil {
			return err
		}
		t.row(name, describeRecipe(string(text)))
	}
	return t.flush()
}

var (
	commentMarks = regexp.MustCompile(`(?m)^# yaml-language-server:.*|^#`)
	clauseEnd    = regexp.MustCompile(`[.:] `)
)

// describeRecipe returns the opening comment, up to its first full stop or colon.
func describeRecipe(text string) string {
	words := strings.Fields(commentMarks.ReplaceAllString(text, ""))
	return clauseEnd.Split(strings.Join(words, " "), 2)[0]
}
