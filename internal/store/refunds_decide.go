package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/lapse/lapse/order"
)

// Decision is what a person makes of a refund.
type Decision string

// The decisions.
const (
	// Approve has lapse send the refund.
	Approve Decision = "approve"
	// Dismiss says that lapse has nothing to send: the money was paid back in
	// another way, or is kept. An order held for the refund may then close.
	Dismiss Decision = "dismiss"
	// Accept dismisses the refund and pays the order with the payment, which is
	// for a wrong amount that the shop can live with.
	Accept Decision = "accept"
)

// DecideRefund carries out a person's decision. Repeating it changes nothing.
func (s *Store) DecideRefund(ctx context.Context, id string, decision Decision, why string) (refund order.Refund, err error) {
	err = WhileBusy(ctx, func() error {
		return s.write(ctx, func(t *txn) error {
			r, e, err := t.lockRefund(id)
			if err == nil {
				err = t.decide(&r, e, decision, why)
			}
			refund = r.refund()
			return err
		})
	})
	return refund, err
}

// lockRefund locks a refund after its order. If there is no such order, the entry
// has only the number.
func (t *txn) lockRefund(id string) (refundRow, *entry, error) {
	r, err := t.refund(id, "")
	if err != nil {
		return r, nil, err
	}
	e := &entry{orderRow: orderRow{number: r.OrderNo, state: stateOther}}
	if r.OrderKey != "" {
		locked, err := t.lock([]string{r.OrderKey})
		if err != nil {
			return r, nil, err
		}
		if locked.busy[r.OrderKey] {
			return r, nil, errOrderBusy()
		}
		e = cmp.Or(locked.byKey[r.OrderKey], e)
	}
	r, err = t.refund(id, " FOR UPDATE")
	return r, e, err
}

func (t *txn) decide(r *refundRow, e *entry, decision Decision, why string) error {
	switch {
	case decision == Approve && (r.State == order.RefundApproved || r.State == order.RefundSucceeded),
		decision == Dismiss && r.State == order.RefundDismissed,
		decision == Accept && r.State == order.RefundDismissed && e.state == statePaid:
		return nil
	case r.State != order.RefundDue && (r.State != order.RefundFailed || decision == Approve):
		return order.Errorf(order.ErrConflict, "refund %s is in state %q, so it is too late to %s it", r.RefundID, r.State, decision)
	case decision == Approve:
		if err := t.checkSendable(*r); err != nil {
			return err
		}
		r.State, r.Automatic, r.NextAt = order.RefundApproved, false, t.now
		t.onCommit(t.Wake.Refunds.Raise)
	case decision == Accept:
		if err := t.acceptInstead(*r, e); err != nil {
			return err
		}
		fallthrough
	default:
		r.State = order.RefundDismissed
		t.retryAfterRefund(e)
	}
	r.UpdatedAt = t.now
	if err := t.orm.Select("state", "automatic", "next_at", "updated_at").Updates(r).Error; err != nil {
		return err
	}
	return t.act("refund "+string(decision), r.RefundID, e.key, why)
}

func (t *txn) acceptInstead(r refundRow, e *entry) error {
	p, err := t.beginPaying([]string{e.number})
	if err != nil {
		return err
	}
	rows := p.payments[e.number]
	i := slices.IndexFunc(rows, func(row *paymentRow) bool { return row.RefundID == r.RefundID })
	if i < 0 || e.state != stateUnpaid || e.revived || goodPayment(rows) != nil {
		return order.Errorf(order.ErrConflict, "order %q is not waiting for a payment", r.OrderNo)
	}
	if err := p.reinstate(e, rows[i]); err != nil {
		return err
	}
	return p.finish()
}

// retryAfterRefund wakes an order that may have been held for the refund.
func (t *txn) retryAfterRefund(e *entry) {
	if p := e.pending; p != nil && p.Queue != waiting && !p.Paid {
		t.claim(e, p.Queue)
	}
}
