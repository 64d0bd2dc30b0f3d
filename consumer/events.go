package consumer

import (
	"context"
	"fmt"

	"github.com/lapse/lapse/broker"
	"github.com/lapse/lapse/internal/intake"
	"github.com/lapse/lapse/internal/store"
	"github.com/lapse/lapse/internal/wire"
)

// eventBatch is a batch of messages, sorted into the store's jobs.
type eventBatch struct {
	creates             []*store.CreateJob
	payments            []*store.PayJob
	reports, cancels    []*store.Report
	createAt, paymentAt []int // which message each job came from
}

// handleEvents is an intake.Handler. Taking a message twice changes
// nothing, so a batch that fails half way can simply come again.
func (c consumer) handleEvents(ctx context.Context, messages []intake.Message) (unusable []error, err error) {
	var b eventBatch
	unusable = make([]error, len(messages))
	for i, m := range messages {
		unusable[i] = c.sort(&b, i, m)
	}
	// Within a batch, a payment beats a cancellation whichever came first.
	if len(b.creates) > 0 {
		if err := c.Store.Create(ctx, b.creates); err != nil {
			return nil, err
		}
	}
	if err := c.Store.Report(ctx, b.reports); err != nil {
		return nil, err
	}
	if err := c.Store.Pay(ctx, b.payments); err != nil {
		return nil, err
	}
	if err := c.Store.Report(ctx, b.cancels); err != nil {
		return nil, err
	}
	for i, job := range b.creates {
		if !job.Rejected {
			unusable[b.createAt[i]] = job.Err
		}
	}
	for i, job := range b.payments {
		if !job.Kept {
			unusable[b.paymentAt[i]] = job.Err
		}
	}
	for _, reason := range unusable {
		if reason != nil {
			c.Metrics.Parked.Inc()
		}
	}
	return unusable, nil
}

func (c consumer) sort(b *eventBatch, i int, m intake.Message) error {
	switch {
	case m.Kind == broker.Created && c.Store.Tables().Bundled:
		request, err := wire.Request(m.Body, wire.Event)
		if err != nil {
			return err
		}
		b.creates, b.createAt = append(b.creates, &store.CreateJob{Request: request, RememberRejection: true}), append(b.createAt, i)
	case m.Kind == broker.Paid:
		payment, err := wire.Payment(m.Body, wire.Event)
		if err != nil {
			return err
		}
		b.payments, b.paymentAt = append(b.payments, &store.PayJob{Payment: payment, KeepEarly: true}), append(b.paymentAt, i)
	case m.Kind == broker.Attempted:
		number, attempt, err := wire.Attempt(m.Body, wire.Event)
		if err == nil {
			err = c.Store.CheckAttempt(attempt)
		}
		if err != nil {
			return err
		}
		b.reports = append(b.reports, &store.Report{Kind: m.Kind, OrderNo: number, Attempt: attempt})
	case m.Kind == broker.Created, m.Kind == broker.Cancelled:
		number, err := wire.OrderNo(m.Body, wire.Event)
		if err != nil {
			return err
		}
		list := &b.reports
		if m.Kind == broker.Cancelled {
			list = &b.cancels
		}
		*list = append(*list, &store.Report{Kind: m.Kind, OrderNo: number})
	default:
		return fmt.Errorf("the kind of event %q is none of %s, %s, %s and %s", m.Kind, broker.Created, broker.Paid, broker.Cancelled, broker.Attempted)
	}
	return nil
}
