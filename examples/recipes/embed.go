// Package recipes holds rules files for well-known APIs, so that the httpquota
// command can print them without a checkout.
package recipes

import "embed"

// Files has one file, NAME.yaml, for each recipe.
//
//go:embed *.yaml
var Files embed.FS
