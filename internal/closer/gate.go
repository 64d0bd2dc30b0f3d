package closer

import (
	"context"
	"time"

	"github.com/lapse/lapse/internal/loop"
	"github.com/lapse/lapse/order"
)

// unreachableWait rides out a broker's restart. Waiting longer would gain
// little, since no new event can enter a broker that is down.
const unreachableWait = 10 * time.Second

// gate keeps an order from closing while its payment, or a payment attempt, waits
// unread in a queue. The wait is bounded, because orders must close even with the
// broker gone.
type gate struct {
	cfg   Config
	fault loop.Fault
	turn  chan struct{} // guards the rest, and lets one catch-up serve all who wait

	readUpTo             order.Time
	openUntil            time.Time // after a wait in vain, the gate stays open for as long again
	downSince, lastTried time.Time
}

func newGate(cfg Config) *gate {
	return &gate{cfg: cfg, turn: make(chan struct{}, 1), fault: loop.Fault{Name: "reading waiting events before closing", Logger: cfg.Logger}}
}

// pass returns once the events up to due have been read, and says up to when they
// have. Zero means that there is no limit.
func (g *gate) pass(ctx context.Context, due order.Time) (order.Time, error) {
	if len(g.cfg.Intakes) == 0 || g.cfg.IntakeWait == 0 {
		return 0, nil
	}
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if g.readUpTo >= due {
		return g.readUpTo, nil
	}
	if time.Now().Before(g.openUntil) {
		return 0, nil
	}
	waitCtx, cancel := context.WithTimeout(ctx, g.cfg.IntakeWait)
	defer cancel()
	for {
		asked := g.cfg.Store.Now()
		err := g.catchUp(waitCtx)
		switch {
		case ctx.Err() != nil:
			return 0, ctx.Err()
		case err == nil:
			g.readUpTo, g.downSince = asked, time.Time{}
			g.fault.Report(nil)
			return asked, nil
		case waitCtx.Err() != nil:
			g.openUntil = time.Now().Add(g.cfg.IntakeWait)
		case g.downFor() < min(unreachableWait, g.cfg.IntakeWait):
			loop.Sleep(waitCtx, 100*time.Millisecond)
			continue
		}
		g.fault.Report(err)
		g.cfg.Metrics.IntakeOverruns.Inc()
		return 0, nil
	}
}

func (g *gate) catchUp(ctx context.Context) error {
	for _, source := range g.cfg.Intakes {
		if err := source.CatchUp(ctx); err != nil {
			return err
		}
	}
	return nil
}

// downFor returns how long the present outage has lasted. A failure long after
// the last one is taken for a new outage.
func (g *gate) downFor() time.Duration {
	if g.downSince.IsZero() || time.Since(g.lastTried) > 2*time.Minute {
		g.downSince = time.Now()
	}
	g.lastTried = time.Now()
	return time.Since(g.downSince)
}
