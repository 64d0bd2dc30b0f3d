package app

import (
	"context"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lapse/lapse/internal/broker/rabbitmq"
	"github.com/lapse/lapse/internal/orders"
	"github.com/lapse/lapse/internal/settings"
	"github.com/lapse/lapse/internal/store"
)

// Prepare checks the settings and connects to nothing. It is for commands that
// visit a deployment, where Open would make tables, queues and sinks. The App
// cannot Run, and must be closed.
func Prepare(s settings.Settings) (*App, error) { return prepare(s, prometheus.NewRegistry()) }

// Attach opens the database with store.Attach, store.Open or the like.
func (a *App) Attach(ctx context.Context, open func(context.Context, store.Config) (*store.Store, error)) error {
	cfg, err := a.storeConfig()
	if err != nil {
		return err
	}
	if a.Store, err = open(ctx, cfg); err != nil {
		return err
	}
	a.running.store.Store(a.Store)
	a.Desk = orders.New(a.Store, a.Intakes...)
	return a.checkMapping()
}

// InspectRabbit compares the broker with what these settings would declare.
func (a *App) InspectRabbit(ctx context.Context) (rabbitmq.Topology, error) {
	cfg, err := a.rabbitConfig()
	if err != nil {
		return rabbitmq.Topology{}, err
	}
	topology, err := rabbitmq.Inspect(ctx, cfg)
	return topology, blameRabbitSetting(err)
}

// AttachRabbit adds RabbitMQ to the Intakes, if lapse has ever run on it.
func (a *App) AttachRabbit(ctx context.Context) error {
	if a.Settings.AMQPURL == "" {
		return nil
	}
	topology, err := a.InspectRabbit(ctx)
	if err != nil || !slices.Contains(topology.Queues, a.Settings.Prefix+".parked") {
		return err
	}
	cfg, err := a.rabbitConfig()
	if err != nil {
		return err
	}
	cfg.Lanes = nil // a visitor sets no timers, and its LAPSE_TIMEOUT must not add a lane
	if a.Rabbit, err = rabbitmq.New(cfg); err != nil {
		return err
	}
	a.Intakes = append(a.Intakes, a.Rabbit)
	a.Desk = orders.New(a.Store, a.Intakes...)
	return a.Rabbit.Check(ctx)
}
