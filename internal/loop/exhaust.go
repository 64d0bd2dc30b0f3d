package loop

import "context"

// Exhaust runs the pass until it has no more to do, or fails.
func (p Pass) Exhaust(ctx context.Context) error {
	for {
		if more, err := p(ctx); err != nil || !more {
			return err
		}
	}
}
