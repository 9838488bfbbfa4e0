package httpquota

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/httpquota/httpquota/internal/flight"
	"github.com/httpquota/httpquota/internal/follow"
	"github.com/httpquota/httpquota/internal/line"
	"github.com/httpquota/httpquota/internal/outage"
	"github.com/httpquota/httpquota/internal/store"
)

// A Limiter decides when each call may go. Make one for the process and
// share it: it is safe for concurrent use, and batches what it asks the store.
//
// Under [Deny], it never overspends a limit while the store keeps its data and
// its time. Rounding, lost replies and crashes may leave some quota unused. It
// cannot see other programs that spend the same quota, except through the
// provider's answers.
type Limiter struct {
	rules    atomic.Pointer[ruleset]
	guard    *outage.Guard
	keeper   *flight.Keeper
	lines    *line.Lines
	follower *follow.Follower
	report   reporter
	arrivals atomic.Uint64
	closed   atomic.Bool

	updating sync.Mutex
}

// New returns a Limiter, which the caller must Close. Its error lists every invalid
// field of cfg. It does no I/O, so call [Limiter.Ping] before you take traffic.
func New(s Store, cfg Config) (*Limiter, error) {
	rules, err := compile(cfg, nil)
	if s == nil {
		err = errors.Join(errors.New("httpquota: the store is nil: use NewRedisStore or NewMemoryStore"), err)
	}
	if err != nil {
		return nil, err
	}
	l := &Limiter{report: reporter{log: cfg.Logger, onEvent: cfg.OnEvent}}
	l.rules.Store(rules)

	holds, timeout := new(store.Holds), func() time.Duration { return l.rules.Load().StoreTimeout }
	conn, err := s.open(store.Options{
		Namespace: rules.Namespace,
		Holds:     holds,
		Timeout:   timeout,
		OnCall:    l.report.storeCall,
		OnHealth:  l.storeHealth,
	})
	if err != nil {
		return nil, err
	}
	l.guard = outage.New(conn, holds, func() outage.Policy { return outage.Policy(l.rules.Load().OnStoreError) })
	l.keeper = flight.NewKeeper(l.guard, holds)
	l.lines = line.New(l.guard, l.keeper, timeout)
	l.follower = follow.New(l.guard, follow.Hooks{Changed: l.lines.Reconsider, Paced: l.report.paced, Timeout: timeout})
	return l, nil
}

func (l *Limiter) storeHealth(err error) {
	if err == nil {
		l.keeper.Renew() // renewals were lost in the outage
	}
	l.report.storeHealth(err)
}

// Update replaces the configuration at once, for waiting calls too. What was
// spent carries over as [Rule] describes. The Logger and OnEvent given to New
// stay. If cfg is invalid or has another Namespace, nothing changes.
func (l *Limiter) Update(cfg Config) error {
	rules, err := compile(cfg, l.rules.Load())
	if err != nil {
		return err
	}
	l.updating.Lock()
	defer l.updating.Unlock()
	old := l.rules.Load()
	switch {
	case l.closed.Load():
		return ErrClosed
	case rules.Namespace != old.Namespace:
		return fmt.Errorf("httpquota: Config.Namespace: cannot change from %q to %q: make a new Limiter", old.Namespace, rules.Namespace)
	}
	rules.version = old.version + 1
	l.rules.Store(rules)
	l.lines.Outdate(rules.version, rules.changedSince(old))
	return nil
}

// Close fails every waiting call, and every later one that a rule matches,
// with [ErrClosed]. It gives releases that are on their way up to StoreTimeout
// to reach the store. Let calls finish first: the slots of those still in
// flight take up to ten seconds to return. It is safe to repeat, and returns nil.
func (l *Limiter) Close() error {
	if !l.closed.Swap(true) {
		wait := l.lines.Close()
		l.keeper.Close()
		l.guard.Close()
		wait()
		l.follower.Close()
	}
	return nil
}
