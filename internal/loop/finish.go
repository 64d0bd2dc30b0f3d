package loop

import (
	"context"
	"log/slog"
	"time"
)

// Exhaust runs the pass until it has no more to do, or fails.
func (p Pass) Exhaust(ctx context.Context) error {
	for {
		if more, err := p(ctx); err != nil || !more {
			return err
		}
	}
}

// Insist runs work until it succeeds or ctx ends.
func Insist(ctx context.Context, name string, logger *slog.Logger, work func(context.Context) error) {
	fault := Fault{Name: name, Logger: logger}
	for err := work(ctx); err != nil && Sleep(ctx, time.Second); err = work(ctx) {
		fault.Report(err)
	}
}
