package httpquota

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/httpquota/httpquota/internal/store"
)

// The errors of a call that was not sent. Test for them with [errors.Is].
var (
	// ErrQuotaExceeded matches every [*QuotaError].
	ErrQuotaExceeded = errors.New("httpquota: quota exceeded")

	// ErrStoreUnavailable means that the store could not decide. The error also wraps the cause.
	ErrStoreUnavailable = errors.New("httpquota: store unavailable")

	// ErrCostTooHigh means that a call costs more than one of its limits ever holds.
	ErrCostTooHigh = errors.New("httpquota: cost can never fit")

	// ErrInvalidCall means a mistake that no retry can fix, such as the name of an unknown rule.
	ErrInvalidCall = errors.New("httpquota: invalid call")

	// ErrClosed means that the Limiter has been closed.
	ErrClosed = store.ErrClosed
)

func invalidCall(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrInvalidCall, fmt.Sprintf(format, args...))
}

// A QuotaError says that there was no room for a call. The call was not sent, and
// has spent nothing. An http.Client wraps the error, so find it with [errors.As].
type QuotaError struct {
	// Rule names the rule that has no room.
	Rule string

	// Limit is the rule's limit that has no room, for this call or for one that
	// waits ahead of it. It is the zero Limit if no limit is known to be spent.
	Limit Limit

	// Paused reports that the provider or an operator has stopped the bucket,
	// whatever the Reason. That includes a count that has run out, and the wait
	// for replies that will say whether to go on.
	Paused bool

	Reason Reason

	// RetryAfter is the soonest that the call could go, counting the waiting calls
	// that would go first. It is a lower bound, and reserves nothing. For
	// ReasonLineFull it is the time until any call goes. Where no time can be
	// known, as for a slot, it is a short time after which to try again.
	RetryAfter time.Duration
}

// A Reason says why a call was refused.
type Reason string

// The reasons. Their values are fit for metric labels and error codes.
const (
	ReasonSpent       Reason = "spent"         // a limit has no room
	ReasonPaused      Reason = "paused"        // the provider or an operator said to stop
	ReasonQueued      Reason = "queued"        // the room is due to calls that wait
	ReasonWaitTooLong Reason = "wait_too_long" // the wait would pass MaxWait or the context's deadline
	ReasonLineFull    Reason = "line_full"     // MaxWaiters calls are already waiting
)

func (e *QuotaError) Error() string {
	state := "has no room"
	switch {
	case e.Limit != Limit{}:
		state = "is at its limit of " + e.Limit.String()
	case e.Paused:
		state = "is paused by the provider or an operator"
	case e.Reason == ReasonQueued:
		state = "has calls waiting ahead of this one"
	}
	switch e.Reason {
	case ReasonWaitTooLong:
		state += ", and the wait would pass the call's deadline or MaxWait"
	case ReasonLineFull:
		state += ", and MaxWaiters calls are already waiting"
	}
	retry := (e.RetryAfter + time.Millisecond - 1).Truncate(time.Millisecond)
	return fmt.Sprintf("httpquota: rule %q %s: retry in %s", e.Rule, state, brief(retry))
}

// Is reports whether target is [ErrQuotaExceeded].
func (e *QuotaError) Is(target error) bool { return target == ErrQuotaExceeded }

// A storeError is ErrStoreUnavailable with its cause.
type storeError struct {
	cause    error
	timedOut bool // the call's deadline passed while it waited for the store's return
}

func (e *storeError) Error() string { return ErrStoreUnavailable.Error() + ": " + e.cause.Error() }
func (e *storeError) Unwrap() error { return e.cause }

func (e *storeError) Is(target error) bool {
	return target == ErrStoreUnavailable || e.timedOut && target == context.DeadlineExceeded
}

// Timeout is what url.Error asks.
func (e *storeError) Timeout() bool { return e.timedOut }

// storeFailure turns an error from the store into one for a caller with ctx.
func storeFailure(ctx context.Context, err error) error {
	if err == nil || errors.Is(err, ErrClosed) || ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return err
	}
	return &storeError{cause: err}
}
