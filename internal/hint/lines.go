package hint

import (
	"iter"
	"net/http"
	"strings"
)

// Limits on one header. Past one of them that header is ignored.
const (
	maxNameBytes  = 128
	maxLines      = 32   // and no more values than this are read from joined lines
	maxValueBytes = 2048 // all lines together
)

// lookup returns the lines of the header with the given key, in any case, or
// nil if they are past the limits.
func lookup(header http.Header, key string) []string {
	lines, ok := header[key]
	if !ok && len(header) <= maxHeaders {
		// Of several spellings take the least, whatever the map's order.
		var least string
		for k, v := range header {
			if is(k, key) && (least == "" || k < least) {
				least, lines = k, v
			}
		}
	}
	if !withinLimits(lines) {
		return nil
	}
	return lines
}

func withinLimits(lines []string) bool {
	return len(lines) <= maxLines && size(lines) <= maxValueBytes
}

func size(lines []string) (bytes int) {
	for _, line := range lines {
		bytes += len(line)
	}
	return bytes
}

// values yields a header's values with their positions. A proxy may join
// repeated lines with commas, so a line can hold several.
func values(lines []string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		position := 0
		for _, rest := range lines {
			for more := true; more; position++ {
				var value string
				value, rest, more = cutValue(rest)
				if position == maxLines || !yield(position, value) {
					return
				}
			}
		}
	}
}

// valueAt returns the value at a position, or "".
func valueAt(lines []string, position int) string {
	for i, value := range values(lines) {
		if i == position {
			return value
		}
	}
	return ""
}

func countValues(lines []string) (n int) {
	for range values(lines) {
		n++
	}
	return n
}

// cutValue cuts line at the first comma that is not part of a date.
func cutValue(line string) (value, rest string, more bool) {
	value, rest, more = strings.Cut(line, ",")
	if more && isAny(strings.TrimSpace(value), weekdays) {
		var date string
		date, rest, more = strings.Cut(rest, ",")
		value = line[:len(value)+len(",")+len(date)]
	}
	return strings.TrimSpace(value), rest, more
}

var weekdays = []string{
	"Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun",
	"Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday",
}
