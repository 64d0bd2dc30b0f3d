package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"time"

	"github.com/lapse/lapse/order"
)

type refundRow struct {
	ID        int64
	RefundID  string
	OrderKey  string
	OrderNo   string
	PaymentID string
	Ref       string
	Gateway   string
	Amount    *int64
	Currency  string
	Reason    order.RefundReason
	State     order.RefundState
	Automatic bool
	Detail    string
	Tries     int
	NextAt    order.Time
	CreatedAt order.Time `gorm:"autoCreateTime:false"`
	UpdatedAt order.Time `gorm:"autoUpdateTime:false"`
}

func (refundRow) TableName() string { return "lapse_refunds" }

func (r refundRow) refund() order.Refund {
	return order.Refund{
		ID: r.RefundID, OrderNo: r.OrderNo, PaymentID: r.PaymentID, PaymentRef: r.Ref, Gateway: r.Gateway, Amount: r.Amount,
		Currency: r.Currency, Reason: r.Reason, State: r.State, Detail: r.Detail, CreatedAt: r.CreatedAt, UpdatedAt: r.UpdatedAt,
	}
}

// oweRefund makes a payment a refund. It waits for a person unless it is proven
// and the operator has made such refunds automatic.
func (t *txn) oweRefund(e *entry, payment *paymentRow, reason order.RefundReason, proven bool) error {
	sum := sha256.Sum256([]byte(payment.OrderNo + "\x00" + payment.PaymentID))
	payment.RefundID = hex.EncodeToString(sum[:16])
	row := refundRow{
		RefundID: payment.RefundID, OrderKey: e.key, OrderNo: payment.OrderNo, PaymentID: payment.PaymentID, Ref: payment.Ref,
		Gateway: payment.Gateway, Amount: cmp.Or(payment.Amount, e.amount), Currency: payment.Currency,
		Reason: reason, State: order.RefundDue, NextAt: t.now, CreatedAt: t.now, UpdatedAt: t.now,
	}
	if proven && t.cfg.AutoRefund && t.checkSendable(row) == nil {
		row.State, row.Automatic = order.RefundApproved, true
		t.onCommit(t.Wake.Refunds.Raise)
	}
	t.emitRefund(order.EventRefundDue, e, row)
	return t.orm.Create(&row).Error
}

func (t *txn) emitRefund(kind order.EventType, e *entry, r refundRow) {
	t.emit(kind, e, order.EventData{Reason: string(r.Reason), PaymentID: r.PaymentID, RefundID: r.RefundID, Amount: r.Amount, Currency: r.Currency})
}

func (s *Store) checkSendable(r refundRow) error {
	switch {
	case !slices.Contains(s.cfg.Gateways, r.Gateway):
		return order.Errorf(order.ErrConflict, "refund %s cannot be sent through gateway %q; pay it back yourself, then dismiss it", r.RefundID, r.Gateway)
	case r.Amount == nil:
		return order.Errorf(order.ErrConflict, "refund %s has no amount, because neither the payment nor the order gave one; pay it back yourself, then dismiss it", r.RefundID)
	}
	return nil
}

// RefundFilter selects a page of refunds, oldest first.
type RefundFilter struct {
	State   order.RefundState
	OrderNo string
	Page
}

// Refunds returns a page of refunds, and the cursor of the next if there is one.
func (s *Store) Refunds(ctx context.Context, f RefundFilter) (refunds []order.Refund, next string, err error) {
	after, err := f.position()
	if err != nil {
		return nil, "", err
	}
	var rows []refundRow
	err = s.read(ctx).orm.Where(refundRow{State: f.State, OrderNo: f.OrderNo}).Where("id > ?", after).Order("id").Limit(f.size() + 1).Find(&rows).Error
	rows, next = cut(f.Page, rows, func(r refundRow) string { return strconv.FormatInt(r.ID, 10) })
	return collect(rows, refundRow.refund), next, err
}

func (s session) refund(id, locking string) (refundRow, error) {
	var rows []refundRow
	if err := s.orm.Raw("SELECT * FROM lapse_refunds WHERE refund_id = ?"+s.db.onMySQL(locking), id).Scan(&rows).Error; err != nil {
		return refundRow{}, err
	}
	if len(rows) == 0 {
		return refundRow{}, order.Errorf(order.ErrNotFound, "there is no refund %q", id)
	}
	return rows[0], nil
}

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

// RefundTry is an approved refund, leased to one worker.
type RefundTry struct {
	order.Refund
	// First means that no worker has had it before. Otherwise it may have been
	// sent, and the gateway must be asked before it is sent again.
	First bool
}

// TakeRefunds leases up to limit of a gateway's approved refunds that are due for
// a try.
func (s *Store) TakeRefunds(ctx context.Context, gateway string, limit int, d time.Duration) ([]RefundTry, error) {
	rows, err := lease(ctx, s, "lapse_refunds", "id", sqlf("state = ? AND gateway = ? ORDER BY next_at", order.RefundApproved, gateway),
		limit, d, func(r refundRow) int64 { return r.ID })
	if err != nil {
		return nil, err
	}
	var tries []RefundTry
	for _, row := range rows {
		var try *RefundTry
		if err := s.write(ctx, func(t *txn) (err error) { try, err = t.beginRefund(row.RefundID); return err }); err != nil && !contended(err) {
			return tries, err
		} else if err == nil && try != nil {
			tries = append(tries, *try)
		}
	}
	return tries, nil
}

// beginRefund counts a try before it is made, so that a crash cannot hide one.
// The proof of an automatic refund is checked once more before any money moves.
func (t *txn) beginRefund(id string) (*RefundTry, error) {
	r, e, err := t.lockRefund(id)
	if err != nil || r.State != order.RefundApproved {
		return nil, err
	}
	if r.Tries == 0 && r.Automatic && r.Reason == order.LatePayment && e.state != stateClosed {
		r.State, r.Automatic, r.Detail = order.RefundDue, false, "not sent: the shop has changed the order since it closed"
		return nil, t.orm.Select("state", "automatic", "detail").Updates(&r).Error
	}
	r.Tries++
	return &RefundTry{r.refund(), r.Tries == 1}, t.orm.Select("tries").Updates(&r).Error
}

// SettleRefund records what a gateway said of an approved refund. If state is
// still order.RefundApproved, it is tried again after a pause of at least
// minPause.
func (s *Store) SettleRefund(ctx context.Context, id string, state order.RefundState, detail string, minPause time.Duration) error {
	return WhileBusy(ctx, func() error {
		return s.write(ctx, func(t *txn) error {
			r, e, err := t.lockRefund(id)
			if err != nil || r.State != order.RefundApproved {
				return err
			}
			r.State, r.Detail, r.UpdatedAt = state, clip(detail), t.now
			r.NextAt = t.now.Add(max(minPause, retryPause(r.Tries, 5*s.cfg.RetryMax)))
			if state != order.RefundApproved {
				t.emitRefund(order.EventType("refund."+state), e, r)
				t.retryAfterRefund(e)
				t.onCommit(s.cfg.Metrics.Refunds.WithLabelValues(string(state)).Inc)
			}
			return t.orm.Select("state", "detail", "next_at", "updated_at").Updates(&r).Error
		})
	})
}
