package pattern

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
)

var queryNameSyntax = regexp.MustCompile(`^[\w.~$\[\]-]+$`)

// parseQuery returns the names in "a&b". The pattern up to its "?" is for the error.
func parseQuery(query, before string) ([]string, error) {
	names := strings.Split(query, "&")
	for _, name := range names {
		if !queryNameSyntax.MatchString(name) {
			example, _, _ := strings.Cut(name, "=")
			if !queryNameSyntax.MatchString(example) {
				example = "name"
			}
			return nil, fmt.Errorf("only the names in a query are matched; write %q, or %q for the calls that have that parameter", before, before+"?"+example)
		}
	}
	return names, nil
}

// missingFrom returns the first of the names that a raw query lacks, or "".
// A parameter counts whatever its value, even an empty one.
func missingFrom(query string, names []string) string {
	for _, name := range names {
		if !hasParameter(query, name) {
			return name
		}
	}
	return ""
}

func hasParameter(query, name string) bool {
	for pair := range strings.SplitSeq(query, "&") {
		key, _, _ := strings.Cut(pair, "=")
		if key, err := url.QueryUnescape(key); err == nil && key == name {
			return true
		}
	}
	return false
}
