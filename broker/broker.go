// Package broker says what lapse needs of a timer service and of a source of
// incoming events. Each implementation is a folder below this one. None of them
// touches the database.
package broker

import (
	"context"
	"errors"

	"github.com/lapse/lapse/order"
)

// Clock tells the database's time, which may be minutes from the host's. It
// does no I/O.
type Clock func() order.Time

// Timer is a prompt to look at an order. The database decides what happens, so
// a lost, doubled or stale timer does no harm.
type Timer struct {
	// Key is the order's primary key as text. Timers that lapse sets have it.
	Key string
	// OrderNo stands instead of Key in timers that a shop sets by itself.
	OrderNo string
	Due     order.Time
}

// MaxBatch is the most timers or messages that one call of a handler gets.
const MaxBatch = 1000

// TimerHandler deals with timers that are due. If it returns an error, they all
// come again after a pause.
type TimerHandler func(ctx context.Context, due []Timer) error

// Timers is a timer service.
type Timers interface {
	// Schedule returns nil once the service has the timers safe. It returns
	// when ctx ends, whatever the server does.
	Schedule(ctx context.Context, timers []Timer) error
	// ConsumeTimers hands over timers, never before Due by the Clock and never
	// behind a later one. It batches whatever is due without waiting for more,
	// may run a few calls of handle at once, reconnects for ever, and returns
	// when ctx has ended and every call of handle has returned.
	ConsumeTimers(ctx context.Context, handle TimerHandler)
}

// The kinds of incoming event.
const (
	Created   = "order.created"
	Paid      = "order.paid"
	Cancelled = "order.cancelled"
	Attempted = "order.attempted"
)

// Message is an incoming event.
type Message struct {
	Kind string // one of the kinds above, or the routing key if it is none of them
	Body []byte // JSON, or a CloudEvent in JSON
}

// MessageHandler deals with messages, which are in the order of their arrival.
// unusable has one entry for each: nil to acknowledge it, or the reason to park
// it. If err is not nil, they all come again after a pause.
type MessageHandler func(ctx context.Context, messages []Message) (unusable []error, err error)

// Intake is a source of incoming events.
type Intake interface {
	// ConsumeEvents calls handle, one batch at a time. It reconnects for ever,
	// and returns when ctx has ended and handle has returned.
	ConsumeEvents(ctx context.Context, handle MessageHandler)
	// CatchUp returns nil once every message that was waiting when it was
	// called has been handled, by whichever instance. It returns an error that
	// wraps ErrUnreachable at once if it cannot ask the server.
	CatchUp(ctx context.Context) error
	// Parked returns the oldest parked messages, up to limit, and how many
	// there are in all. They stay parked.
	Parked(ctx context.Context, limit int) (oldest []Parked, total int, err error)
	// Replay moves the parked messages with these ids back to the intake, and
	// returns how many it found.
	Replay(ctx context.Context, ids []string) (int, error)
}

// ErrUnreachable means that there is no connection to the server.
var ErrUnreachable = errors.New("broker unreachable")

// Parked is a message that could not be used.
type Parked struct {
	ID       string     `json:"id"`
	Kind     string     `json:"kind"`
	Reason   string     `json:"reason"`
	Body     string     `json:"body"` // the first 4 KiB, for display
	ParkedAt order.Time `json:"parked_at"`
}
