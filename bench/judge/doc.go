// Package judge measures httpquota against rate limiters that other people
// wrote, in simulated time. It has only tests, since only they can simulate time.
//
// Plain go test runs a few cases. This prints the whole table, and fails if a
// row misses its bar:
//
//	go -C bench test ./judge -v -run Table -all
//
// Add -cases for a line on each case, and -quotas 100/10s,1000/1m for other
// rates. This draws the README's chart:
//
//	go -C bench test ./judge -run Chart -chart ../../docs/chart.svg
package judge
