package hint

import (
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// periods are the words for a span of time in a header's name.
var periods = []struct {
	length      time.Duration
	words       []string
	afterNumber []string // as in "1M" or "24hours"
}{
	{time.Second, []string{"second", "sec", "secondly"}, []string{"s", "seconds"}},
	{time.Minute, []string{"minute", "min", "minutely"}, []string{"m", "minutes"}},
	{time.Hour, []string{"hour", "hourly"}, []string{"h", "hours"}},
	{day, []string{"day", "daily"}, []string{"d", "days"}},
	{7 * day, []string{"week", "weekly"}, nil},
	{31 * day, []string{"month", "monthly"}, nil},
}

// parsePeriod returns the span that a word such as "day" or "24hour" names, or 0.
func parsePeriod(word string) time.Duration {
	unit, n := strings.TrimLeft(word, digits), 1
	if number := word[:len(word)-len(unit)]; len(number) > 3 {
		return 0
	} else if number != "" {
		n, _ = strconv.Atoi(number)
	}
	for _, period := range periods {
		if isAny(unit, period.words) || unit != word && isAny(unit, period.afterNumber) {
			return time.Duration(n) * period.length
		}
	}
	return 0
}

func isPeriod(word string) bool { return parsePeriod(word) > 0 }

// periodIn returns the first span that one of the words names, or 0.
func periodIn(words string) time.Duration {
	for word := range strings.SplitSeq(words, "-") {
		if length := parsePeriod(word); length > 0 {
			return length
		}
	}
	return 0
}
