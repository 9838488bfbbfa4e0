package hint

import (
	"slices"
	"strings"
)

// nextWord cuts a header's name at its first hyphen.
func nextWord(words string) (word, rest string) {
	word, rest, _ = strings.Cut(words, "-")
	return word, rest
}

func hasWord(words string, choices []string) bool {
	for word := range strings.SplitSeq(words, "-") {
		if isAny(word, choices) {
			return true
		}
	}
	return false
}

func isAny(word string, choices []string) bool {
	return slices.ContainsFunc(choices, func(choice string) bool { return is(word, choice) })
}

// is reports whether two ASCII strings are equal but for case.
func is(a, b string) bool {
	return len(a) == len(b) && (a == b || strings.EqualFold(a, b))
}

func hasPrefix(s, prefix string) bool { return len(s) >= len(prefix) && is(s[:len(prefix)], prefix) }
