package httpquota

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"
	"unicode"

	"github.com/httpquota/httpquota/internal/invalid"
)

// Config configures a [Limiter], which copies what it needs.
type Config struct {
	// Rules say which calls are limited, and how. At most 10,000.
	Rules []Rule

	// Mode says whether a call that finds no room fails or waits. A rule's Mode
	// and [WithMode] beat it. Zero is FailFast.
	Mode Mode

	// MaxWait is the longest that a call may wait. A rule's MaxWait and
	// [WithMaxWait] beat it. Zero is as long as the call's context allows.
	MaxWait time.Duration

	// MaxWaiters is how many calls may wait in this Limiter before more are
	// refused. Zero is 100,000.
	MaxWaiters int

	// MaxPause caps a pause that a provider's headers ask for. Zero is one hour.
	MaxPause time.Duration

	// Disabled lets every call pass without touching the store.
	Disabled bool

	// Namespace prefixes the Redis keys, so that Limiters with different
	// namespaces count apart. Zero is "httpquota".
	Namespace string

	// OnStoreError decides calls while the store is failing. Zero is Deny.
	OnStoreError StorePolicy

	// Replicas is how many replicas you run. Only LocalShare needs it, and
	// divides each limit by it.
	Replicas int

	// StoreTimeout is the longest that a decision waits for Redis, whatever the
	// client's own options. A Redis that answers each round trip within it is not
	// failing, so OnStoreError does not apply: a fail-fast call that runs out of
	// time behind other work gets [ErrStoreUnavailable]. Zero is 500 ms.
	StoreTimeout time.Duration

	// Logger gets a line for outages, for a call that lacks a key's value, and for
	// refusals and pauses, at most once in ten seconds for each rule. Nil is silent.
	Logger *slog.Logger

	// OnEvent, if set, is called for every [Event], from many goroutines at
	// once. It must be quick, and must not call the Limiter. A panic in it goes
	// to the Logger, if there is one, and no further.
	OnEvent func(context.Context, Event)
}

// A StorePolicy says what happens to calls while the store is failing. Under
// every policy, a pause that the replica already knows of still holds.
type StorePolicy int

const (
	// Deny refuses calls with [ErrStoreUnavailable]. A call in Wait mode first
	// waits up to five seconds for the store to return.
	Deny StorePolicy = iota

	// Allow lets calls through, uncounted.
	Allow

	// LocalShare enforces 1/Replicas of each limit in the replica's memory.
	LocalShare
)

// String returns "deny", "allow" or "local-share".
func (p StorePolicy) String() string {
	if p < Deny || p > LocalShare {
		return fmt.Sprintf("StorePolicy(%d)", int(p))
	}
	return [...]string{Deny: "deny", Allow: "allow", LocalShare: "local-share"}[p]
}

// The limits on input, which docs/rules.md lists. They keep every sum and
// time below 2^53, and every bucket below 32 KiB.
const (
	maxRules        = 10_000
	maxRulesPerCall = 256
	maxLimits       = 8 // on one rule
	maxN            = 1_000_000_000
	maxWindow       = 3660 * 24 * time.Hour
	maxMargin       = time.Hour
	maxReplicas     = 10_000
	maxName         = 256
	maxKeyValue     = 64 << 10
	maxVisible      = 256       // bytes of a visible key's value that are stored
	maxOverrides    = 1_000_000 // on one rule
	maxReplies      = 64        // cases on one rule
	maxPriority     = math.MaxInt32

	maxOverrideErrors = 20 // that are reported for one rule
)

func (c Config) withDefaults() Config {
	c.Mode = cmp.Or(c.Mode, FailFast)
	c.MaxWaiters = cmp.Or(c.MaxWaiters, 100_000)
	c.MaxPause = min(cmp.Or(c.MaxPause, time.Hour), maxWindow)
	c.Namespace = cmp.Or(c.Namespace, "httpquota")
	c.StoreTimeout = min(cmp.Or(c.StoreTimeout, 500*time.Millisecond), maxWindow)
	return c
}

func (c *Config) validate(v *validator) {
	v.mode(c.Mode)
	v.notNegative("MaxWait", c.MaxWait)
	v.notNegative("MaxPause", c.MaxPause)
	v.notNegative("StoreTimeout", c.StoreTimeout)
	if c.MaxWaiters < 0 {
		v.fail("MaxWaiters", "%d is negative: leave it zero for 100,000", c.MaxWaiters)
	}
	v.name("Namespace", c.Namespace)
	if strings.ContainsAny(c.Namespace, "{}") {
		v.fail("Namespace", "%.64q has braces: leave them out, since it is put in braces as the keys' hash tag", c.Namespace)
	}
	if c.OnStoreError < Deny || c.OnStoreError > LocalShare {
		v.fail("OnStoreError", "%d is not a policy: use Deny, Allow or LocalShare", c.OnStoreError)
	}
	if c.Replicas < 0 || c.Replicas > maxReplicas || c.Replicas == 0 && c.OnStoreError == LocalShare {
		v.fail("Replicas", "is %d: set it to the number of replicas that share the quota, from 1 to %d", c.Replicas, maxReplicas)
	}
}

// A validator gathers every mistake in a Config.
type validator struct {
	rule     int // the index of the rule being checked, or -1
	ruleName string
	errs     []error
}

func (v *validator) err() error { return errors.Join(v.errs...) }

func (v *validator) fail(field, format string, args ...any) { v.failAt(field, -1, format, args...) }

func (v *validator) failAt(field string, index int, format string, args ...any) {
	v.errs = append(v.errs, &invalid.FieldError{
		Rule: v.rule, RuleName: v.ruleName, Name: field, Index: index, Problem: fmt.Sprintf(format, args...),
	})
}

func (v *validator) mode(m Mode) {
	if m < 0 || m > Wait {
		v.fail("Mode", "%d is not a mode: use FailFast or Wait", m)
	}
}

func (v *validator) notNegative(field string, d time.Duration) {
	if d < 0 {
		v.fail(field, "%v is negative: leave it zero for the default", d)
	}
}

func (v *validator) name(field, name string) {
	if len(name) > maxName {
		v.fail(field, "is %d bytes long: use at most %d", len(name), maxName)
	} else if strings.ContainsFunc(name, unicode.IsControl) {
		v.fail(field, "%q has a control character: use printable text", name)
	}
}
