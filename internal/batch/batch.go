// Package batch lets concurrent callers share one commit.
package batch

import (
	"context"
	"sync"
)

// Group runs jobs in batches, one batch at a time. A job that finds it idle runs
// at once; those that arrive meanwhile make up the next batch, so light traffic
// never waits.
type Group[J any] struct {
	limit int
	run   func(context.Context, []J) error

	mu      sync.Mutex
	queue   []*batch[J]
	running bool
}

type batch[J any] struct {
	jobs []J
	done chan struct{}
	err  error
}

// New returns a Group whose batches hold at most limit jobs. run must bound its
// own time, since no one caller's context may cancel the others' work.
func New[J any](limit int, run func(context.Context, []J) error) *Group[J] {
	return &Group[J]{limit: limit, run: run}
}

// Do returns the error of the batch that job ran in. If ctx ends first the job
// may still run, and the caller must not touch it again.
func (g *Group[J]) Do(ctx context.Context, job J) error {
	g.mu.Lock()
	if n := len(g.queue); n == 0 || len(g.queue[n-1].jobs) == g.limit {
		g.queue = append(g.queue, &batch[J]{done: make(chan struct{})})
	}
	b := g.queue[len(g.queue)-1]
	b.jobs = append(b.jobs, job)
	if !g.running {
		g.running = true
		go g.drain()
	}
	g.mu.Unlock()

	select {
	case <-b.done:
		return b.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *Group[J]) drain() {
	for {
		g.mu.Lock()
		batches := g.queue
		g.queue, g.running = nil, len(batches) > 0
		g.mu.Unlock()
		if len(batches) == 0 {
			return
		}
		// Batches that queued together fail together, so that an outage cannot
		// grow the queue faster than time-outs shorten it.
		var failed error
		for _, b := range batches {
			if failed == nil {
				failed = g.run(context.Background(), b.jobs)
			}
			b.err = failed
			close(b.done)
		}
	}
}
