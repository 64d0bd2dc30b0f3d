//go:build linux

package main

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/lapse/lapse/bench/internal/report"
	"github.com/lapse/lapse/broker"
	"github.com/lapse/lapse/order"
)

var errSoldOut = errors.New("sold out")

// creation is a rush on one SKU with stock for nine buyers in ten. The clock stops
// when it sells out, since refusals are cheap.
type creation struct{ byEvent bool }

func (c creation) measure(ctx context.Context, t *trial) (run report.Run, err error) {
	supply := t.orders * 9 / 10
	if err := t.stock(ctx, 1, supply); err != nil {
		return run, err
	}
	rush, err := c.start(ctx, t)
	if err != nil {
		return run, err
	}
	refusals := make(chan int, 1)
	run, err = t.phase(func() (report.Run, error) {
		began := time.Now()
		t.background(func() error {
			refused, err := rush()
			if err != nil {
				return err
			}
			refusals <- refused
			return nil
		})
		seen, err := t.watchCount(ctx, "SELECT SUM(locked) FROM lapse_stock", 1, supply, began)
		if err != nil {
			return report.Run{}, err
		}
		return report.Run{Orders: supply, Rate: float64(supply) / seen.delays[supply-1].Seconds()}, nil
	})
	if err != nil {
		return run, err
	}
	select {
	case <-ctx.Done():
		return run, ctx.Err()
	case refused := <-refusals:
		sold, err := t.count(ctx, "SELECT COUNT(*) FROM lapse_orders")
		run.Oversold = sold - supply
		return run, errors.Join(err,
			t.expect(ctx, "orders that were not refused", t.orders-refused, "SELECT COUNT(*) FROM lapse_orders"),
			t.expect(ctx, "units on sale", 0, "SELECT available FROM lapse_stock"))
	}
}

// start returns a function that offers every order and waits for every answer.
func (c creation) start(ctx context.Context, t *trial) (func() (refused int, err error), error) {
	offer := func(buyers int, place func(context.Context, order.Request) (order.Time, error)) func() (int, error) {
		return func() (int, error) {
			var refused atomic.Int64
			err := inParallel(ctx, t.orders, buyers, func(ctx context.Context, i int) error {
				_, err := place(ctx, newOrder(i, 1))
				if errors.Is(err, errSoldOut) {
					refused.Add(1)
					return nil
				}
				return err
			})
			return int(refused.Load()), err
		}
	}
	if t.contender != report.Lapse {
		shop, err := t.newPlainShop(ctx)
		return offer(t.workers, shop.create), err
	}
	if _, err := t.startContender(ctx); err != nil {
		return nil, err
	}
	if !c.byEvent {
		return offer(httpClients, t.lapse.place), nil
	}
	channel, err := t.openChannel(t.lapse.amqpURL)
	return func() (int, error) { return t.offerEvents(ctx, channel) }, err
}

func (t *trial) offerEvents(ctx context.Context, channel *amqp.Channel) (refused int, err error) {
	if err := inBatches(ctx, t.orders, 2, func(ctx context.Context, from, to int) error {
		messages := make([]amqp.Publishing, to-from)
		for i := range messages {
			body, err := orderBody(newOrder(from+i, 1))
			if err != nil {
				return err
			}
			messages[i] = amqp.Publishing{ContentType: "application/json", Body: body}
		}
		return publishDurably(ctx, channel, "lapse.in", broker.Created, messages)
	}); err != nil {
		return 0, err
	}
	// Counting the orders would slow their creation; the stock row says as much.
	if err := await(ctx, "every event to be taken", func() (bool, error) {
		taken, err := t.count(ctx, "SELECT (SELECT SUM(locked) FROM lapse_stock) + (SELECT COUNT(*) FROM lapse_rejections)")
		return taken >= t.orders, err
	}); err != nil {
		return 0, err
	}
	return t.count(ctx, "SELECT COUNT(*) FROM lapse_rejections")
}
