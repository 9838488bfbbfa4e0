package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestBatchPassesWithoutRefusals(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		start := time.Now()
		err := run(t.Context(), &out)
		const want = "105 prompts answered and 0 refused\n105105 input tokens, with a limit of 100000 a minute\n"
		if out.String() != want || err != nil {
			t.Errorf("got %q, %v", out.String(), err)
		}
		if took := time.Since(start); took > 30*time.Second {
			t.Errorf("it took %v", took)
		}
	})
}
