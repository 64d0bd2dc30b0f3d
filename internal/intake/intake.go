// Package intake says what lapse needs of a source of incoming events. The
// implementations are in internal/broker, and none touches the database.
package intake

import (
	"context"
	"errors"

	"github.com/lapse/lapse/order"
)

// Message is an incoming event.
type Message struct {
	Kind string // one of the kinds in package broker, or the routing key if it is none of them
	Body []byte // JSON, or a CloudEvent in JSON
}

// Handler deals with messages, which are in the order of their arrival.
// unusable has one entry for each: nil to acknowledge it, or the reason to park
// it. If err is not nil, they all come again after a pause.
type Handler func(ctx context.Context, messages []Message) (unusable []error, err error)

// Source delivers incoming events.
type Source interface {
	// ConsumeEvents calls handle, one batch at a time. It reconnects for ever,
	// and returns when ctx has ended and handle has returned.
	ConsumeEvents(ctx context.Context, handle Handler)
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
