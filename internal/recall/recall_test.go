package recall

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/httpquota/httpquota/internal/engine"
)

var charge = engine.Charge{Rule: &engine.Rule{Whole: engine.ID{9}}, ID: engine.ID{1}, Cost: 2}

func spentFor(d time.Duration) engine.Obstacle {
	return engine.Obstacle{Cause: engine.Spent, Wait: engine.Ceil(d), Due: engine.Ceil(d)}
}

func refusal(m *Memory, o engine.Obstacle) Answer {
	d := engine.NewDecision([]engine.Charge{charge})
	d.Standings[0].Obstacle, d.Stamped = o, time.Now()
	return Answer{Decision: d, Mark: m.Mark(d.Charges), Refused: true, Repeat: true}
}

// told returns the wait with which the memory refuses a call, or zero.
func told(m *Memory, c engine.Charge, priority int32) time.Duration {
	obstacles := make([]engine.Obstacle, 1)
	if !m.Refuses(&engine.Take{Charges: []engine.Charge{c}, Priority: priority}, obstacles) {
		return 0
	}
	return obstacles[0].Wait.Duration()
}

func withMemory(t *testing.T, test func(*Memory, func(what string, got, want time.Duration))) {
	synctest.Test(t, func(t *testing.T) {
		m := new(Memory)
		defer m.Clear()
		test(m, func(what string, got, want time.Duration) {
			t.Helper()
			if got != want {
				t.Errorf("%s: got %v, want %v", what, got, want)
			}
		})
	})
}

func TestRefusalIsRepeatedForASecondToTheSameQuestion(t *testing.T) {
	withMemory(t, func(m *Memory, equal func(string, time.Duration, time.Duration)) {
		m.Learn(refusal(m, spentFor(time.Minute)))
		time.Sleep(400 * time.Millisecond)
		cheaper := charge
		cheaper.Cost = 1
		equal("the same call", told(m, charge, 0), 59600*time.Millisecond)
		equal("a cheaper call", told(m, cheaper, 0), 0)
		equal("a higher priority", told(m, charge, 1), 0)
		time.Sleep(600 * time.Millisecond)
		equal("a second later", told(m, charge, 0), 0)
	})
}

func TestLocalChangeEndsTrust(t *testing.T) {
	withMemory(t, func(m *Memory, equal func(string, time.Duration, time.Duration)) {
		m.Learn(refusal(m, spentFor(time.Minute)))
		askedBefore := refusal(m, spentFor(time.Minute))
		m.Distrust(charge.ID)
		equal("after a refund", told(m, charge, 0), 0)
		m.Learn(askedBefore)
		equal("after an answer from before the refund", told(m, charge, 0), 0)
	})
}

func TestPauseOutlastsTrustAndOtherObstacles(t *testing.T) {
	withMemory(t, func(m *Memory, equal func(string, time.Duration, time.Duration)) {
		both := spentFor(time.Hour)
		both.Pause = 30 * engine.Second
		answer := refusal(m, both)
		answer.KeepLong = true
		m.Learn(answer)
		time.Sleep(10 * time.Second)
		equal("the pause", m.StillHolds(&charge, false).Wait.Duration(), 20*time.Second)
		equal("the limit", m.StillHolds(&charge, true).Wait.Duration(), time.Hour-10*time.Second)

		m.Pause(charge.Rule.Whole, time.Minute)
		equal("a pause of the whole rule", m.StillHolds(&charge, false).Wait.Duration(), time.Minute)
		m.Forget(engine.Charge{Rule: charge.Rule, ID: charge.Rule.Whole})
		equal("after a resume", m.StillHolds(&charge, true).Wait.Duration(), 0)
	})
}
