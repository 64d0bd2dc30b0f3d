// Package publisher sends what transactions have committed: timers to the timer
// service, and outgoing events to each sink. Nothing is forgotten until its
// receiver has confirmed it, and no receiver waits for another.
package publisher

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/lapse/lapse/broker"
	"github.com/lapse/lapse/internal/loop"
	"github.com/lapse/lapse/internal/store"
	"github.com/lapse/lapse/order"
)

// Sink receives outgoing events, in order and at least once.
type Sink struct {
	Name string
	Page int // the most events in one call of Send
	Send func(context.Context, []order.Event) error
	// Yields slows the sink to a page a second while this process closes a backlog.
	// A message for each order costs more than closing it does, and stock that is
	// back on sale matters more than the news of it.
	Yields bool
}

// Publisher empties the outbox. Any number can run at once.
type Publisher struct {
	Store   *store.Store
	Timers  broker.Timers
	Sinks   []Sink
	Webhook *Webhook // optional
	Logger  *slog.Logger
}

// SinkNames lists the sinks, the webhook included.
func (p *Publisher) SinkNames() (names []string) {
	for _, sink := range p.Sinks {
		names = append(names, sink.Name)
	}
	if p.Webhook != nil {
		names = append(names, webhookSink)
	}
	return names
}

// Run publishes until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	// Stopping between a send and its record would only repeat the send, but a
	// moment's grace spares the receivers that.
	work, stop := loop.Linger(ctx, time.Second)
	defer stop()
	var wg sync.WaitGroup
	run := func(l loop.Loop, pass loop.Pass) {
		l.Logger = p.Logger
		wg.Go(func() { l.Run(ctx, func(context.Context) (bool, error) { return pass(work) }) })
	}
	wake := &p.Store.Wake
	run(loop.Loop{Name: "sending timers", Every: 250 * time.Millisecond, Wake: &wake.Timers, Gap: 50 * time.Millisecond},
		func(ctx context.Context) (bool, error) { return p.Store.SendTimers(ctx, p.Timers.Schedule) })
	run(loop.Loop{Name: "ordering events", Every: 500 * time.Millisecond, Wake: &wake.Events, Gap: 100 * time.Millisecond}, p.Store.SequenceEvents)
	feed := func(name string) loop.Loop {
		return loop.Loop{Name: "sending events to " + name, Every: 500 * time.Millisecond, Wake: &wake.Feed}
	}
	for _, sink := range p.Sinks {
		run(feed(sink.Name), func(ctx context.Context) (bool, error) {
			if sink.Yields {
				p.yield(ctx)
			}
			return p.Store.SendEvents(ctx, sink.Name, sink.Page, sink.Send)
		})
	}
	if w := p.Webhook; w != nil {
		run(feed(webhookSink), func(ctx context.Context) (bool, error) { return w.pass(ctx, p.Store) })
		run(loop.Loop{Name: "retrying webhooks", Every: time.Second}, func(ctx context.Context) (bool, error) {
			return p.Store.RetryWebhooks(ctx, webhookPage, w.postAll)
		})
	}
	wg.Wait()
}

func (p *Publisher) yield(ctx context.Context) {
	for until := time.Now().Add(time.Second); p.Store.ClosingBacklog() && time.Now().Before(until) && loop.Sleep(ctx, 50*time.Millisecond); {
	}
}

// Reload gives the timer service a timer for every waiting order. A service that
// lives in memory needs that at each start.
func (p *Publisher) Reload(ctx context.Context) error {
	for cursor := new(store.Cursor); ; {
		timers, err := p.Store.Waiting(ctx, p.Store.Now().Add(10*order.MaxTimeout), cursor)
		if err != nil || len(timers) == 0 {
			return err
		}
		if err := p.Timers.Schedule(ctx, timers); err != nil {
			return err
		}
	}
}
