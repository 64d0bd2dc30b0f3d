// Package consumer turns what the broker delivers into work: incoming events
// into orders, payments and cancellations, and due timers into closes. It decides
// nothing about an order itself.
package consumer

import (
	"log/slog"

	"github.com/lapse/lapse/broker"
	"github.com/lapse/lapse/internal/closer"
	"github.com/lapse/lapse/internal/metrics"
	"github.com/lapse/lapse/internal/store"
)

// Consumer has the handlers that a timer service and an intake call.
type Consumer struct {
	Store   *store.Store
	Closer  *closer.Closer
	Timers  broker.Timers
	Logger  *slog.Logger
	Metrics *metrics.Metrics
}
