// Package reconcile is the safety net. Its sweep closes what timers missed,
// through the same routine and with no timer service, and its discovery finds a
// shop's orders that no event announced. The audit is the store's.
package reconcile

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/lapse/lapse/internal/closer"
	"github.com/lapse/lapse/internal/loop"
	"github.com/lapse/lapse/internal/store"
	"github.com/lapse/lapse/order"
)

// headStart is how long a running sweep leaves a due order to its timer, so that
// a close by the sweep means that a timer was lost or late.
const headStart = 5 * time.Second

// Reconciler sweeps. Any number can run at once: each skips the rows that
// another holds, and a claim is leased to one.
type Reconciler struct {
	Store  *store.Store
	Closer *closer.Closer
	// Interval is the time between sweeps. Zero turns them off.
	Interval time.Duration
	Logger   *slog.Logger
}

// Counts is what one sweep did.
type Counts struct {
	Closed  int // at once, with no gateway to ask
	Claimed int // handed to the gateways' workers
	Skipped int // someone else held them
}

// Run sweeps, discovers and prunes until ctx ends.
func (r *Reconciler) Run(ctx context.Context) {
	var wg sync.WaitGroup
	run := func(name string, every time.Duration, pass loop.Pass) {
		wg.Go(func() {
			loop.Loop{Name: name, Logger: r.Logger, Every: every, Retry: min(every, 3*time.Second)}.Run(ctx, pass)
		})
	}
	if r.Interval > 0 {
		run("sweep", r.Interval, func(ctx context.Context) (bool, error) {
			counts, err := r.Sweep(ctx, headStart)
			if counts != (Counts{}) {
				r.Logger.Info("the sweep found overdue orders", "closed", counts.Closed, "claimed", counts.Claimed, "skipped", counts.Skipped)
			}
			return false, err
		})
	}
	if r.Store.Tables().Discover {
		run("discovery", discoverEvery, (&discovery{store: r.Store}).pass)
	}
	run("pruning", 10*time.Minute, r.Store.Prune)
	wg.Wait()
}

// Sweep takes every order that has been due for at least overdue through the
// closing routine.
func (r *Reconciler) Sweep(ctx context.Context, overdue time.Duration) (counts Counts, err error) {
	var scanErr error
	if !r.Store.Tables().Bundled {
		// If the shop's table cannot be scanned, the known orders must still close.
		_, scanErr = r.Store.Discover(ctx, store.Window{})
	}
	dueBy := r.Store.Now().Add(-overdue)
	for cursor := new(store.Cursor); ; {
		timers, err := r.Store.Waiting(ctx, dueBy, cursor)
		if err != nil {
			return counts, errors.Join(scanErr, err)
		}
		if len(timers) == 0 {
			break
		}
		result, err := r.Closer.CloseDue(ctx, timers, order.BySweep)
		if err != nil {
			return counts, errors.Join(scanErr, err)
		}
		counts.Closed, counts.Claimed, counts.Skipped = counts.Closed+result.Closed, counts.Claimed+result.Claimed, counts.Skipped+len(result.Again)
	}
	if scanErr != nil {
		return counts, scanErr
	}
	return counts, r.Store.RecordSweep(ctx)
}

// Once is a whole pass for cron, where nothing else may be running: it takes in
// waiting reports, sweeps, tries each claim that is due, and prunes.
func (r *Reconciler) Once(ctx context.Context) (Counts, error) {
	if err := loop.Pass(r.Store.DrainInbox).Exhaust(ctx); err != nil {
		return Counts{}, err
	}
	counts, err := r.Sweep(ctx, 0)
	return counts, errors.Join(err, r.Closer.Drain(ctx), loop.Pass(r.Store.Prune).Exhaust(ctx))
}
