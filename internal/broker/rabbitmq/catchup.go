package rabbitmq

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	markerType = "lapse.marker"
	markerTTL  = "60000" // milliseconds
	// markerPatience is how long an unanswered marker keeps the next from being
	// sent, so that markers cannot pile up behind a stuck consumer.
	markerPatience = 2 * time.Second
	consumerPoll   = 250 * time.Millisecond
)

// markers numbers a session's markers. One is on its way at a time, and all who
// call CatchUp meanwhile share the next.
type markers struct {
	replyTo string

	mu           sync.Mutex
	sent, echoed uint64
	sentAt       time.Time
	changed      chan struct{} // closed and replaced when a waiter may go on
}

// CatchUp implements intake.Source. It sends a marker through the intake queue,
// which the active consumer echoes once it has dealt with all that came before.
func (b *Broker) CatchUp(ctx context.Context) error {
	s, err := b.current(ctx)
	if err != nil {
		return err
	}
	permit := s.publisher.permit()
	bound, cancel := either(ctx, permit)
	defer cancel()
	empty, err := b.awaitConsumer(bound, s)
	if err == nil && !empty {
		err = b.awaitEcho(bound, s)
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case permit.Err() != nil:
		return cmp.Or(b.awaitDrain(ctx, s), unreachable(context.Cause(permit)))
	}
	return unreachable(err)
}

// awaitDrain is what can be done while an alarm blocks markers: consuming goes on,
// so it waits for as long as it can see a backlog. It fails only if ctx ends.
func (b *Broker) awaitDrain(ctx context.Context, s *session) error {
	for {
		state, err := s.queueState(ctx, b.names.intake)
		if err != nil || state.Messages == 0 || !sleep(ctx, consumerPoll) {
			return ctx.Err()
		}
	}
}

// awaitConsumer returns once somebody could echo a marker, or nothing waits.
func (b *Broker) awaitConsumer(ctx context.Context, s *session) (empty bool, err error) {
	for !b.consumesIntake() {
		state, err := s.queueState(ctx, b.names.intake)
		if err != nil || state.Consumers > 0 {
			return false, err
		}
		if state.Messages == 0 {
			return true, nil
		}
		if !sleep(ctx, consumerPoll) {
			return false, ctx.Err()
		}
	}
	return false, nil
}

func (b *Broker) consumesIntake() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.ContainsFunc(b.consumers, func(c *consumerState) bool { return c.queue == b.names.intake && c.fault == nil })
}

func (s *session) queueState(ctx context.Context, name string) (amqp.Queue, error) {
	var state amqp.Queue
	err := s.call(ctx, func() (err error) {
		state, err = s.control.QueueDeclarePassive(name, true, false, false, false, nil)
		return err
	})
	if err != nil {
		return amqp.Queue{}, err // the request may still be writing to state
	}
	return state, nil
}

func (b *Broker) awaitEcho(ctx context.Context, s *session) error {
	m := s.markers
	m.mu.Lock()
	wanted := m.sent + 1 // any earlier one may be ahead of messages that wait now
	m.mu.Unlock()
	for ctx.Err() == nil {
		m.mu.Lock()
		if m.echoed >= wanted {
			m.mu.Unlock()
			return nil
		}
		wait := markerPatience - time.Since(m.sentAt)
		send := m.echoed == m.sent || wait <= 0
		if send && m.echoed != m.sent {
			// A cluster that is recovering can drop the reply queue or its binding
			// without a word. Declaring finds that out.
			nudge(s.repairs)
		}
		if send {
			m.sent, m.sentAt = m.sent+1, time.Now()
		}
		number, changed := m.sent, m.changed
		m.mu.Unlock()

		if send {
			if err := b.sendMarker(ctx, s, number); err != nil {
				m.update(func() { m.sentAt = time.Time{} })
				return err
			}
			continue
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (b *Broker) sendMarker(ctx context.Context, s *session, number uint64) error {
	return s.publisher.publish(ctx, b.toQueue(b.names.intake, amqp.Publishing{
		Type:          markerType,
		Expiration:    markerTTL,
		ReplyTo:       s.markers.replyTo,
		CorrelationId: strconv.FormatUint(number, 10),
	}))
}

func (m *markers) update(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	close(m.changed)
	m.changed = make(chan struct{})
}

// isMarker is false for a shop's message, whatever its type and even if replayed.
func (b *Broker) isMarker(delivery *amqp.Delivery) bool {
	return delivery.Type == markerType && delivery.Exchange == b.names.route && delivery.Headers[headerKind] == nil
}

// echo is not mandatory, since the instance that asked may be gone.
func (b *Broker) echo(marker *amqp.Delivery) outgoing {
	return outgoing{exchange: b.names.route, key: marker.ReplyTo, Publishing: amqp.Publishing{CorrelationId: marker.CorrelationId}}
}

func (b *Broker) listenForEchoes(s *session) (*markers, error) {
	defer s.control.deadline()()
	m := &markers{replyTo: b.names.prefix + ".reply." + rand.Text(), changed: make(chan struct{})}
	var echoes <-chan amqp.Delivery
	err := declareExclusive(s.control.Channel, m.replyTo)
	if err == nil {
		err = s.control.QueueBind(m.replyTo, m.replyTo, b.names.route, false, nil)
	}
	if err == nil {
		echoes, err = s.control.Consume(m.replyTo, "", true, false, false, false, nil)
	}
	if err != nil {
		return nil, explain("queue "+m.replyTo, err)
	}
	go func() {
		for echo := range echoes {
			if number, err := strconv.ParseUint(echo.CorrelationId, 10, 64); err == nil {
				m.update(func() { m.echoed = max(m.echoed, min(number, m.sent)) })
			}
		}
		if !s.control.IsClosed() {
			s.end(errors.New("the reply queue was deleted"))
		}
	}()
	return m, nil
}

// declareExclusive names the type, as a virtual host may default to quorum.
func declareExclusive(ch *amqp.Channel, name string) error {
	_, err := ch.QueueDeclare(name, false, false, true, false, amqp.Table{"x-queue-type": "classic"})
	return err
}
