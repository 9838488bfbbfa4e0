// Package engine says what a decision is, with no I/O.
//
// A decision must be atomic in memory and in Redis, so it is written twice.
// Each concept is a Go file and a Lua file of the same name, with the same
// functions in the same order. The comments are in the Go file. [Script] joins
// the Lua files, and tests hold the two sides to the same answers and the same
// stored state.
package engine
