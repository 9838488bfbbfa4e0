package httpquota_test

import (
	"testing"
	"time"

	"github.com/httpquota/httpquota"
)

func TestClockWindowCountsFromMidnightInItsZone(t *testing.T) {
	for name, tt := range map[string]struct {
		zone        string
		length      time.Duration
		start       string // in UTC
		first, next time.Duration
	}{
		"a quarter hour":        {"UTC", 15 * time.Minute, "2000-01-01 00:07", 8 * time.Minute, 15 * time.Minute},
		"ten seconds":           {"UTC", 10 * time.Second, "2000-01-01 00:07", 10 * time.Second, 10 * time.Second},
		"no divisor of an hour": {"UTC", 90 * time.Minute, "2000-01-01 02:00", time.Hour, 90 * time.Minute},
		"an odd offset":         {"Asia/Kathmandu", 12 * time.Hour, "2000-01-01 00:00", 6*time.Hour + 15*time.Minute, 12 * time.Hour},
		"a short night":         {"America/New_York", 12 * time.Hour, "2000-04-02 04:00", time.Hour, 11 * time.Hour},
		"a long night":          {"America/New_York", 12 * time.Hour, "2000-10-29 03:00", time.Hour, 13 * time.Hour},
		"the repeated hour":     {"America/New_York", 15 * time.Minute, "2000-10-29 05:50", 10 * time.Minute, 15 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			zone, err := time.LoadLocation(tt.zone)
			must(t, err)
			start, err := time.Parse("2006-01-02 15:04", tt.start)
			must(t, err)
			onEveryStore(t, func(t *testing.T, store backend) {
				time.Sleep(time.Until(start))
				cfg, p := failFast(rule(httpquota.ClockWindow(3, tt.length, zone))), new(provider)
				a, b := newReplica(t, store(), cfg, p), newReplica(t, store(), cfg, p)
				for _, wait := range []time.Duration{tt.first, tt.next} {
					equal(t, "sent", a.offer(t, t.Context(), 2)+b.offer(t, t.Context(), 5), 3)
					wantRefusal(t, b.get(t.Context(), api), "api", httpquota.ReasonSpent, wait)
					time.Sleep(wait)
				}
			})
		})
	}
}

func TestClockWindowMustDivideADay(t *testing.T) {
	for _, length := range []time.Duration{0, -time.Hour, 7 * time.Minute, 48 * time.Hour} {
		_, err := httpquota.New(httpquota.NewMemoryStore(), failFast(rule(httpquota.ClockWindow(3, length, time.UTC))))
		wantText(t, err, "Limits", "day")
	}
}
