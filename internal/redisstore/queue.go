package redisstore

import (
	"iter"
	"slices"

	"github.com/httpquota/httpquota/internal/store"
)

// A queue holds the jobs that have not been sent, and chooses those of the next batch.
//
// News, such as a pause or a refund, goes first, so that no call passes it.
// Then the rules take turns, so that one busy rule does not fail the others.
// Within a rule, calls that cannot wait go first, and then the oldest.
type queue struct {
	news   fifo
	rules  []*ruleQueue // those that have jobs, starting with the one whose turn it is
	byName map[string]*ruleQueue
	length int
	lines  int // how many of the jobs are for lines
}

type ruleQueue struct {
	name            string
	urgent, patient fifo
}

type fifo struct {
	jobs []*job
	head int
}

func (f *fifo) len() int { return len(f.jobs) - f.head }

func (f *fifo) pop() {
	if f.head++; 2*f.head >= len(f.jobs) {
		f.jobs, f.head = slices.Delete(f.jobs, 0, f.head), 0
	}
}

func (q *queue) push(j *job) {
	f := &q.news
	if j.rule != "" {
		r := q.byName[j.rule]
		if r == nil {
			if q.byName == nil {
				q.byName = make(map[string]*ruleQueue)
			}
			r = &ruleQueue{name: j.rule}
			q.byName[j.rule] = r
		}
		if r.urgent.len()+r.patient.len() == 0 {
			q.rules = append(q.rules, r)
		}
		if f = &r.urgent; j.patient {
			f = &r.patient
		}
	}
	f.jobs = append(f.jobs, j)
	if q.length++; j.forLine {
		q.lines++
	}
}

// pushFront puts news back where it was.
func (q *queue) pushFront(jobs []*job) {
	q.news.jobs = slices.Insert(q.news.jobs, q.news.head, jobs...)
	q.length += len(jobs)
}

// batch removes the jobs of the next batch. It drops those that are no longer
// wanted, and stops at any that sendable refuses.
func (q *queue) batch(sendable func(*job) bool) (jobs []*job) {
	weight := 0
	next := func(f *fifo, most int) bool {
		for f.len() > 0 {
			j := f.jobs[f.head]
			wanted := j.wanted()
			if wanted && (!sendable(j) || weight > 0 && weight+j.weight > most) {
				return false
			}
			if f.pop(); j.forLine {
				q.lines--
			}
			if q.length--; wanted {
				jobs, weight = append(jobs, j), weight+j.weight
				return true
			}
		}
		return false
	}

	forNews := store.MaxWeight
	if len(q.rules) > 0 {
		forNews -= store.MaxWeight / 4
	}
	for more := true; more; {
		more = next(&q.news, forNews)
	}
	for turn, idle := 0, 0; idle < len(q.rules); turn++ {
		r := q.rules[turn%len(q.rules)]
		if idle++; next(&r.urgent, store.MaxWeight) || r.urgent.len() == 0 && next(&r.patient, store.MaxWeight) {
			idle = 0
		}
	}
	q.rotate(len(jobs))
	return jobs
}

// rotate starts the next batch with other rules, and forgets those with no jobs.
func (q *queue) rotate(sent int) {
	q.rules = slices.DeleteFunc(q.rules, func(r *ruleQueue) bool { return r.urgent.len()+r.patient.len() == 0 })
	if len(q.rules) > 1 {
		first := 1
		if sent < len(q.rules) {
			first = sent
		}
		q.rules = slices.Concat(q.rules[first:], q.rules[:first])
	}
	if len(q.rules) == 0 && len(q.byName) > store.MaxWeight {
		clear(q.byName)
	}
}

func (q *queue) all() iter.Seq[*job] {
	return func(yield func(*job) bool) {
		lists := []*fifo{&q.news}
		for _, r := range q.rules {
			lists = append(lists, &r.urgent, &r.patient)
		}
		for _, f := range lists {
			for _, j := range f.jobs[f.head:] {
				if !yield(j) {
					return
				}
			}
		}
	}
}
