package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestInitListsAndPrintsEveryRecipe(t *testing.T) {
	files := must(filepath.Glob("../../examples/recipes/*.yaml"))
	texts := make(map[string]string)
	for _, file := range files {
		texts[strings.TrimSuffix(filepath.Base(file), ".yaml")] = string(must(os.ReadFile(file)))
	}
	t.Chdir(t.TempDir()) // it needs no checkout

	list := cli(t, exitOK, "init")
	shows(t, list, "^github ; GitHub")
	for name, text := range texts {
		shows(t, list, "^"+name+` ; \w[^#]{4,110}$`)
		if got := cli(t, exitOK, "init", name); got != text {
			t.Errorf("init %s printed:\n%s", name, got)
		}
		cli(t, exitOK, "check", rulesFile(t, text))
	}
	shows(t, cli(t, exitOK, "init", "OpenAI"), "api.openai.com")
	for _, name := range []string{"opnai", "../recipes/openai", ""} {
		shows(t, cli(t, exitUsage, "init", name), "no such recipe: use one of .*openai")
	}
}

func TestVersion(t *testing.T) {
	shows(t, cli(t, exitOK, "--version"), `^httpquota version (v\d|\(devel\))`)
}
