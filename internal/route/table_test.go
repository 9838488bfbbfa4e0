package route

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
)

// A story is one bucket's calls, one after another.
type story struct {
	*testing.T
	Table
	own engine.ID
}

func tell(t *testing.T, test func(*story)) {
	synctest.Test(t, func(t *testing.T) {
		s := &story{T: t, own: engine.ID{1, 2, 3}}
		defer s.Close()
		test(s)
	})
}

func request(path string) *http.Request { return httptest.NewRequest(http.MethodGet, path, nil) }

func (s *story) hear(path string, r Reply) Finding {
	r.Left = time.Now()
	return s.Hear(s.own, s.Call(request(path)), r)
}

func (s *story) pass(path string) Finding { return s.hear(path, Reply{Accepted: true}) }

func (s *story) count(path string, g Group) { s.hear(path, Reply{Accepted: true, Group: g}) }

// refuse checks who gets the wait of a refusal: a part's name, or "" for the own bucket.
func (s *story) refuse(path string, wait time.Duration, want string) Finding {
	s.Helper()
	f := s.hear(path, Reply{Refused: true, Wait: wait})
	if f.Waits.Name != want {
		s.Errorf("the wait for %s went to %q, want %q", path, f.Waits.Name, want)
	}
	return f
}

func (s *story) wantParts(path, want string) {
	s.Helper()
	var names []string
	for _, p := range s.Parts(s.own, request(path)) {
		if names = append(names, p.Name); !IsPart(p.ID) || Sign(p.ID) != Sign(s.own) || p.ID == Sign(s.own) {
			s.Errorf("%s has the ID %x", p.Name, p.ID)
		}
	}
	if got := strings.Join(names, ", "); got != want {
		s.Errorf("%s is in %q, want %q", path, got, want)
	}
}

func TestLargestGroupStaysInTheOwnBucketWhateverTheOrder(t *testing.T) {
	sizes := map[string]int64{"/small": 25, "/middle": 100, "/large": 600}
	for _, order := range []string{"/small /middle /large", "/large /small /middle", "/middle /large /small"} {
		tell(t, func(s *story) {
			for path := range strings.FieldsSeq(order) {
				s.count(path, Group{Size: sizes[path]})
			}
			s.wantParts("/small", "limit 25")
			s.wantParts("/middle", "limit 100")
			s.wantParts("/large", "")
			s.wantParts("/new", "")
			time.Sleep(routeTerm)
			s.wantParts("/small", "")
		})
	}
}

func TestRoutesOfOneGroupShareAPart(t *testing.T) {
	tell(t, func(s *story) {
		s.count("/search/users", Group{Name: "search", Size: 30, Lesser: true})
		s.count("/search/issues", Group{Name: "search", Size: 10, Lesser: true})
		if a, b := s.Parts(s.own, request("/search/users")), s.Parts(s.own, request("/search/issues")); len(a) != 1 || a[0] != b[0] {
			s.Errorf("the parts are %v and %v", a, b)
		}
	})
}

func TestRouteThatChangesItsGroupUndoesTheSplit(t *testing.T) {
	tell(t, func(s *story) {
		minute, day := Group{Size: 100}, Group{Size: 1000}
		s.count("/a", minute)
		s.count("/b", day)
		s.count("/c", minute)
		s.wantParts("/c", "limit 100")
		s.count("/a", day)
		s.count("/c", minute)
		s.wantParts("/a", "")
		s.wantParts("/c", "")
	})
}

func TestWaitSpreadsAsRefusalsDo(t *testing.T) {
	const wait = 5 * time.Second
	tell(t, func(s *story) {
		s.pass("/users/1")
		if !s.refuse("/items/1", wait, "one route").Check {
			s.Error("no check")
		}
		s.pass("/users/2")
		time.Sleep(wait)
		s.wantParts("/items/1", "")

		s.refuse("/items/2", wait, "one URL")
		s.refuse("/items/3", wait, "one route") // the third with no success on that route
		s.wantParts("/items/2", "one route, one URL")
		s.refuse("/users/3", wait, "")
	})
}

func TestCallThatPassesProvesNothingIf(t *testing.T) {
	for name, between := range map[string]func(s *story, early Call){
		"it left before the refusal came": func(s *story, early Call) { s.Hear(s.own, early, Reply{Accepted: true, Left: time.Now()}) },
		"the wait was in its last second": func(s *story, _ Call) { time.Sleep(4 * time.Second); s.pass("/b") },
		"it is the same call":             func(s *story, _ Call) { s.pass("/a") },
	} {
		t.Run(name, func(t *testing.T) {
			tell(t, func(s *story) {
				early := s.Call(request("/b"))
				s.refuse("/a", 5*time.Second, "")
				between(s, early)
				s.refuse("/c", time.Second, "") // too short a wait for a check
			})
		})
	}
}

func TestBareRefusalsSplitOffWhatAloneIsRefused(t *testing.T) {
	for want, paths := range map[string][]string{
		"one URL":   {"/items/1"},
		"one route": {"/items/1", "/items/2"},
		"":          {"/items/1", "/users/1"},
	} {
		tell(t, func(s *story) {
			s.refuse("/items/9", 0, "")
			var f Finding
			for i := range proof {
				s.wantParts(paths[0], "")
				s.refuse(paths[i%len(paths)], 0, "")
				f = s.pass("/other")
			}
			s.wantParts(paths[0], want)
			if f.Clears != (want == "one route") { // which all of the refusals were about
				s.Errorf("%q: Clears is %t", want, f.Clears)
			}
		})
	}
}

func TestPassInAWaitClearsAnUncheckedOneThoughItAlsoProvesAStreak(t *testing.T) {
	const wait = 5 * time.Second
	tell(t, func(s *story) {
		s.refuse("/users/1", wait, "") // nothing has passed, so there is no call to check with
		time.Sleep(wait)
		for range proof - 1 {
			s.refuse("/items/1", 0, "")
			s.pass("/items/2")
		}
		s.refuse("/items/1", wait, "one URL")
		if !s.pass("/items/2").Clears {
			t.Error("the own bucket keeps what it learned")
		}
		s.wantParts("/items/1", "one URL")
	})
}

func TestOnlyURLEverRefusedIsSplitOffAtOnceUntilAnotherIs(t *testing.T) {
	tell(t, func(s *story) {
		s.refuse("/items/1", time.Second, "")
		s.refuse("/items/1", time.Second, "")
		s.pass("/items/2")
		if !s.refuse("/items/1", time.Second, "one URL").Clears {
			s.Error("the own bucket keeps what it learned")
		}
		s.refuse("/items/2", time.Second, "")
		s.wantParts("/items/1", "")
		s.pass("/items/1")
		s.refuse("/items/2", time.Second, "")
	})
}

func TestTableIsBounded(t *testing.T) {
	tell(t, func(s *story) {
		s.count("/search", Group{Name: "search", Lesser: true})
		for i := range 2 * mostParts {
			s.hear(fmt.Sprint("/items/", i), Reply{Refused: true, Scope: Resource})
		}
		s.buckets.Lock()
		if b, _ := s.buckets.Get(s.own); len(b.parts) != mostParts {
			s.Errorf("%d parts", len(b.parts))
		}
		s.buckets.Unlock()
		s.wantParts("/search", "search")

		c := s.Call(request("/"))
		for i := range 2 * mostBuckets {
			s.Hear(engine.ID{15: byte(i), 14: byte(i >> 8)}, c, Reply{Refused: i%2 == 0, Accepted: i%2 == 1})
		}
		s.buckets.Lock()
		if s.buckets.Len() != mostBuckets {
			s.Errorf("%d buckets", s.buckets.Len())
		}
		s.buckets.Unlock()
		time.Sleep(routeTerm + time.Minute)
		s.buckets.Lock()
		defer s.buckets.Unlock()
		if s.buckets.Len() != 0 {
			s.Errorf("%d buckets are left", s.buckets.Len())
		}
	})
}
