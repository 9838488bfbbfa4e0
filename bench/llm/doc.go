// Package llm judges the recipes for OpenAI and Anthropic against stand-ins
// that count as those providers do. Its tests run in simulated time.
//
// A plain go test runs a few of the cases. This runs them all, and prints the figures:
//
//	go -C bench test ./llm -v -all
package llm
