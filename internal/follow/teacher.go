package follow

import (
	"slices"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
	"github.com/httpquota/httpquota/internal/learn"
)

const (
	// mostTries is how often a lesson is made again when other replicas get in
	// first. Their replies then say much the same as ours.
	mostTries = 8

	// mostHeard bounds the replies that wait for one round trip. The oldest make way.
	mostHeard = 4096

	// teacherTerm is how long a quiet bucket's last lesson is kept, to build the next on.
	teacherTerm = time.Minute
)

type teacherKey struct {
	id       engine.ID
	fallback bool
}

// A teacher turns one bucket's replies into lessons, with one on its way at a time.
type teacher struct {
	follower *Follower
	id       engine.ID
	expires  time.Time

	charge engine.Charge
	rule   learn.Rule
	known  engine.Known // the latest that the store has told

	waiting []heard
	busy    bool // the store is going to call Next or Done

	// The store's calls alone use these.
	sent    []heard
	replies []learn.Reply
	tries   int
	pace    int64 // that the lesson on its way shows
	told    int64 // the last pace that was announced
}

func (t *teacher) Expires() time.Time { return t.expires }

// A heard is a reply, with the bucket's totals in both units.
type heard struct {
	reply   learn.Reply // in cost
	epoch   engine.Micros
	inCalls bool // its count is

	calls, recentCalls int64
	stored             chan bool // nil unless a caller waits
}

func newHeard(g engine.Grant, i int, news *News, paused time.Duration) heard {
	s, cost := &g.Standings[i], g.Charges[i].Cost
	rest := int64(s.Charged - g.Nth) // this call and the later ones of its decision, which the totals include
	calls, total, recent := s.Calls-rest*min(cost, 1), s.Cost-rest*cost, max(s.Recent-rest*min(cost, 1), 0)
	return heard{
		epoch: s.Epoch, inCalls: news.InCalls, calls: calls + min(news.Cost, 1), recentCalls: recent,
		reply: learn.Reply{
			Admitted: s.At, Came: s.At + engine.Ceil(time.Since(g.Stamped)),
			Cost: news.Cost, Total: total + news.Cost, Recent: min(recent*usualCost(&s.Known), total),
			Free:    s.Free - int64(g.Nth)*cost - news.Cost,
			Outcome: news.Outcome, Pause: engine.Ceil(paused), Count: news.Count,
		},
	}
}

// usualCost returns what a bucket's calls cost on average.
func usualCost(k *engine.Known) int64 { return max(k.Cost/max(k.Calls, 1), 1) }

// in returns the reply in the lesson's unit.
func (h *heard) in(calls bool) learn.Reply {
	r := h.reply
	if h.inCalls != calls {
		r.Count = learn.Count{}
	}
	if calls {
		r.Cost, r.Total, r.Recent, r.Free = min(r.Cost, 1), h.calls, h.recentCalls, r.Free/max(r.Cost, 1)
	}
	return r
}

// finish tells a caller who waits whether the store has taken the reply in.
func (h *heard) finish(stored bool) {
	if h.stored != nil {
		h.stored <- stored
	}
}

// outdate finishes a reply to a call from before the totals started again. After
// a Reset or a Resume it is rightly forgotten, but not if it was only slow.
func (h *heard) outdate() { h.finish(h.reply.Came-h.reply.Admitted < engine.TallyTerm) }

// hand gives a reply to its teacher, and reports whether the store must be asked to call that.
func (f *Follower) hand(g engine.Grant, i int, rule learn.Rule, h *heard) (t *teacher, start bool) {
	key, expires := teacherKey{g.Charges[i].ID, g.Fallback}, g.Stamped.Add(teacherTerm+(h.reply.Came-h.reply.Admitted).Duration())
	f.teachers.Lock()
	defer f.teachers.Unlock()
	t, ok := f.teachers.Get(key)
	if !ok {
		t = &teacher{follower: f, id: key.id, expires: expires}
		f.teachers.Put(key, t)
	}
	t.expires, t.charge, t.rule = expires, g.Charges[i], rule

	s := &g.Standings[i]
	if s.Epoch > t.known.Epoch || s.Epoch == t.known.Epoch && s.Version > t.known.Version {
		t.known = s.Known
	}
	if s.Epoch == t.known.Epoch {
		// A verdict's cost is settled ahead of the lesson, so the reply's own total may be the highest.
		t.known.Calls, t.known.Cost = max(t.known.Calls, s.Calls), max(t.known.Cost, s.Cost, h.reply.Total)
	}
	if len(t.waiting) >= mostHeard {
		for i := range mostHeard / 2 {
			t.waiting[i].finish(true)
		}
		t.waiting = slices.Delete(t.waiting, 0, mostHeard/2)
	}
	t.waiting = append(t.waiting, *h)
	start, t.busy = !t.busy, true
	return t, start
}

// Next implements store.Teacher.
func (t *teacher) Next() *engine.Teach {
	t.follower.teachers.Lock()
	t.sent = append(t.sent, t.waiting...)
	t.waiting = t.waiting[:0]
	charge, rule, known := t.charge, t.rule, t.known
	t.follower.teachers.Unlock()

	inCalls := known.InCalls
	t.sent = slices.DeleteFunc(t.sent, func(h heard) bool {
		if h.epoch != known.Epoch {
			h.outdate()
		} else if h.reply.Count.Known {
			inCalls = h.inCalls
		}
		return h.epoch != known.Epoch
	})
	t.replies = t.replies[:0]
	for i := range t.sent {
		t.replies = append(t.replies, t.sent[i].in(inCalls))
	}
	if len(t.replies) == 0 {
		return nil
	}

	notes, total, unit := known.Notes, known.Cost, int64(1)
	if inCalls != known.InCalls && known.Calls != known.Cost {
		notes = ""
	}
	if inCalls {
		total, unit = known.Calls, usualCost(&known)
		rule.Size, rule.PerDay = rule.Size/unit, rule.PerDay/unit
	}
	lesson, ok := learn.Learn(rule, notes, total, t.replies)
	if !ok {
		return nil
	}
	lesson.InCalls, t.pace = inCalls, lesson.Learned*unit
	return &engine.Teach{Charge: charge, Epoch: known.Epoch, Version: known.Version, Lesson: lesson}
}

// Done implements store.Teacher.
func (t *teacher) Done(taught *engine.Taught, err error) (more bool) {
	f := t.follower
	if taught != nil { // before a caller who waits can ask again
		f.guard.Memory.Distrust(t.id)
		f.hooks.Changed(t.id)
	}
	overtaken := taught != nil && !taught.Stored
	if t.tries++; !overtaken || t.tries == mostTries {
		for i := range t.sent {
			t.sent[i].finish(err == nil && !overtaken)
		}
		t.sent, t.tries = t.sent[:0], 0
	}
	stored := taught != nil && taught.Stored
	newPace := stored && t.pace > 0 && max(t.pace-t.told, t.told-t.pace) > t.told/10
	if newPace || stored && t.pace == 0 {
		t.told = t.pace
	}
	pace := t.pace

	f.teachers.Lock()
	if taught != nil {
		t.known = taught.Known
	}
	if err != nil {
		for i := range t.waiting {
			t.waiting[i].finish(false)
		}
		t.waiting = t.waiting[:0]
	}
	more, charge := len(t.sent)+len(t.waiting) > 0, t.charge
	t.busy = more
	f.teachers.Unlock()

	if newPace {
		f.hooks.Paced(charge.Rule.Name, engine.Day.Duration()/time.Duration(pace))
	}
	return more
}
