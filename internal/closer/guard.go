package closer

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sony/gobreaker/v2"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/lapse/lapse/gateway"
	"github.com/lapse/lapse/internal/metrics"
)

// The breaker opens after this many failures in a row within breakerWindow, and
// then lets one call through every breakerPause.
const (
	breakerFailures = 10
	breakerWindow   = 15 * time.Second
	breakerPause    = 2 * time.Second
)

// errNotAsked means that no call was made, so it is no try of the order's.
var errNotAsked = errors.New("the gateway was not asked, because it is failing or has asked for a pause")

// guard keeps the calls to one gateway within its limits.
type guard struct {
	Gateway
	metrics   *metrics.Metrics
	slots     *semaphore.Weighted // one for each order or refund whose calls are under way
	rate      *rate.Limiter
	breaker   *gobreaker.TwoStepCircuitBreaker[struct{}]
	throttled atomic.Pointer[time.Time]  // no calls until then
	downSince *atomic.Pointer[time.Time] // nil while the breaker is closed
}

func newGuard(g Gateway, cfg Config) *guard {
	limit := rate.Inf
	if g.Rate > 0 {
		limit = rate.Limit(g.Rate)
	}
	open := cfg.Metrics.GatewayOpen
	if g.Adapter != nil {
		open.WithLabelValues(g.Name).Set(0)
	}
	downSince := new(atomic.Pointer[time.Time])
	return &guard{
		Gateway: g, downSince: downSince, metrics: cfg.Metrics, slots: semaphore.NewWeighted(int64(g.Concurrency)),
		// The burst makes up for timers that fire late, and is too small to notice.
		rate: rate.NewLimiter(limit, max(1, int(g.Rate/20))),
		breaker: gobreaker.NewTwoStepCircuitBreaker[struct{}](gobreaker.Settings{
			Interval: breakerWindow, Timeout: min(breakerPause, cfg.RetryMax),
			ReadyToTrip: func(counts gobreaker.Counts) bool { return counts.ConsecutiveFailures >= breakerFailures },
			IsExcluded:  func(err error) bool { return errors.Is(err, context.Canceled) },
			OnStateChange: func(_ string, from, to gobreaker.State) {
				switch {
				case from == gobreaker.StateClosed:
					downSince.Store(new(time.Now()))
					open.WithLabelValues(g.Name).Set(1)
					cfg.Logger.Warn("the gateway keeps failing; its orders are held, and it is probed until it answers", "gateway", g.Name)
				case to == gobreaker.StateClosed:
					downSince.Store(nil)
					open.WithLabelValues(g.Name).Set(0)
					cfg.Logger.Info("the gateway answers again", "gateway", g.Name)
				}
			},
		}),
	}
}

// throttledFor returns what is left of the gateway's last Retry-After.
func (g *guard) throttledFor() time.Duration {
	if until := g.throttled.Load(); until != nil {
		return max(0, time.Until(*until))
	}
	return 0
}

// resting reports whether calls would be turned away now.
func (g *guard) resting() bool {
	return g.throttledFor() > 0 || g.breaker.State() == gobreaker.StateOpen
}

// lease covers the wait for a slot and then three calls that all run to their
// time-out.
func (g *guard) lease() time.Duration { return max(6*g.Timeout, 10*time.Second) }

// call makes one call. fn returns the gateway's answer as a word for the metrics.
func (g *guard) call(ctx context.Context, name string, fn func(context.Context) (string, error)) error {
	if g.resting() || g.rate.Wait(ctx) != nil || g.throttledFor() > 0 {
		return errNotAsked
	}
	done, err := g.breaker.Allow()
	if err != nil {
		return errNotAsked
	}
	ctx, cancel := context.WithTimeout(ctx, g.Timeout)
	defer cancel()
	began := time.Now()
	result, err := fn(ctx)
	done(err)
	if throttle, ok := errors.AsType[*gateway.ThrottledError](err); ok {
		result = "throttled"
		if pause := cmp.Or(throttle.RetryAfter, time.Second); pause > g.throttledFor() {
			g.throttled.Store(new(time.Now().Add(pause)))
		}
	} else if err != nil {
		result = "error"
	}
	g.metrics.GatewayLatency.WithLabelValues(g.Name, name).Observe(time.Since(began).Seconds())
	g.metrics.GatewayCalls.WithLabelValues(g.Name, name, result).Inc()
	return err
}
