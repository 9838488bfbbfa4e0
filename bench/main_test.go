package main

import (
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/httpquota/httpquota/internal/redistest"
)

func smallSuite(t *testing.T) (*suite, *strings.Builder) {
	redistest.Program(t, "redis-server")
	out := new(strings.Builder)
	return &suite{
		rounds: 1, round: 20 * time.Millisecond, traffic: 200 * time.Millisecond, buckets: []int{100},
		loaded: 200 * time.Millisecond, replicas: 5, hosts: 50, out: out,
	}, out
}

func TestEveryPartMeasuresSomething(t *testing.T) {
	s, out := smallSuite(t)
	if err := s.run(); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); strings.Count(text, "\n|---") != 9 || strings.Contains(text, "NaN") || strings.Contains(text, "Inf") {
		t.Errorf("want nine tables of numbers, got:\n%s", text)
	}
}

func TestRowsAndSizesFollowTheFlags(t *testing.T) {
	s, out := smallSuite(t)
	s.only, s.rows = "scale", regexp.MustCompile("fleet-window")
	if err := s.run(); err != nil {
		t.Fatal(err)
	}
	if text := out.String(); !strings.Contains(text, " of 5 served") || strings.Contains(text, "slots") {
		t.Errorf("want only fleet-window, with 5 replicas, got:\n%s", text)
	}

	s.rows = regexp.MustCompile("no such row")
	if err := s.run(); err == nil || !strings.Contains(err.Error(), `"crawl-large"`) {
		t.Errorf("got %v, want an error that lists the rows", err)
	}
}

func TestArrivalsTellWhoWasServed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const steady, late, dropped = 0, 1, 2 // and a fourth party never calls
		a := newArrivals(4)
		for second, parties := range [][]int{0: {steady, dropped}, 5: {steady}, 9: {late}, 10: {steady, late, late}, 12: {dropped}} {
			time.Sleep(time.Duration(second)*time.Second - a.elapsed())
			for _, party := range parties {
				a.begin(party)
			}
			for range parties {
				a.end()
			}
		}
		if got, want := a.service(11*time.Second), (service{parties: 4, served: 1, neverServed: 1, longestGap: 11 * time.Second}); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
		got := [...]int{a.between(5*time.Second, 10*time.Second), a.busiest(time.Second), a.busiest(2 * time.Second), a.mostInFlight}
		if want := [...]int{2, 3, 4, 3}; got != want {
			t.Errorf("calls from 5 s to 10 s, in the busiest 1 s and 2 s, and in flight: got %v, want %v", got, want)
		}
	})
}
