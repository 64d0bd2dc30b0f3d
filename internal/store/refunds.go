package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"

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
		// Payments go by number, so one that two orders share proves nothing.
		shared, err := t.sharedNumbers([]*entry{e})
		if err != nil {
			return err
		}
		if !shared[e.number] {
			row.State, row.Automatic = order.RefundApproved, true
			t.onCommit(t.Wake.Refunds.Raise)
		}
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
