package engine

import "time"

const (
	pauseTerm  = 2 * Minute // for which a back-off is remembered after its pause
	maxStrikes = 7          // 2^6 s is past the longest back-off
)

// A pause is a stop that the provider or an operator ordered.
type pause struct {
	until   Micros
	strikes int64 // back-offs since the last success
}

func (p *pause) ends() Micros {
	if p.until > 0 {
		return p.until + pauseTerm
	}
	return 0
}

// An Answer is what a provider's reply means for a bucket's pause.
type Answer uint8

// The answers.
const (
	Fine    Answer = iota + 1 // the call was accepted, which ends a run of back-offs
	Stop                      // refused or spent, for a stated time
	Backoff                   // refused, with no time given
)

// Report records the provider's answer to a call. Its result is the Micros for
// which the bucket is then paused.
type Report struct {
	Charge   Charge
	Admitted Micros
	Answer   Answer
	For      time.Duration // Stop: how long; Backoff: at most how long
	Since    time.Time     // when For began to run
}

// Left returns what is left of For, which is less if the Report has sat out an outage.
func (op *Report) Left() Micros { return Ceil(max(op.For-time.Since(op.Since), 0)) }

func (op *Report) apply(s *Session) Result {
	b := s.open(&op.Charge)
	switch p := &b.pause; {
	case op.Answer == Stop:
		p.until = max(p.until, b.now+op.Left())
	case op.Admitted < p.until: // the call left before the last pause ended, so it is no news
	case op.Answer == Backoff:
		p.strikes = min(p.strikes+1, maxStrikes)
		p.until = b.now + min(Second<<(p.strikes-1), op.Left())
	default:
		p.strikes = 0
	}
	return max(b.pause.until-b.now, 0)
}

// pausedFor returns how much longer a bucket, or its whole rule, is paused.
func (s *Session) pausedFor(b *Bucket, rule *Rule) Micros {
	paused := max(b.pause.until-b.now, 0)
	if whole := s.Buckets.Find(rule.Whole); whole != nil {
		whole.advance(s.Wall)
		paused = max(paused, whole.pause.until-whole.now)
	}
	return paused
}
