package store

import (
	"cmp"
	"slices"

	"github.com/lapse/lapse/internal/metrics"
	"github.com/lapse/lapse/order"
)

// record decides what a payment comes to. e is nil if its order never came.
func (p *paying) record(e *entry, payment order.Payment) (order.Outcome, error) {
	known := e != nil
	if !known {
		e = &entry{orderRow: orderRow{number: payment.OrderNo, state: stateOther, gateway: p.cfg.Gateway}}
	}
	if err := p.mergeNames(e.number, payment); err != nil {
		return "", err
	}
	others := p.payments[e.number]
	if i := slices.IndexFunc(others, func(r *paymentRow) bool { return r.PaymentID == payment.ID }); i >= 0 {
		return p.repeat(e, others[i], payment)
	}
	if i := slices.IndexFunc(others, func(r *paymentRow) bool { return r.is(payment) }); i >= 0 {
		return p.repeat(e, others[i], payment)
	}
	row := &paymentRow{
		OrderNo: e.number, PaymentID: payment.ID, Ref: payment.Ref, Gateway: cmp.Or(payment.Gateway, p.likelyGateway(e, payment)),
		Amount: payment.Amount, Currency: cmp.Or(payment.Currency, e.currency), Confirmed: payment.Confirmed,
		OrderedAt: e.createdAt, RecordedAt: p.now,
	}
	p.fresh, p.payments[e.number] = append(p.fresh, row), append(others, row)

	var err error
	switch first := goodPayment(others); {
	case !known:
		err = p.oweRefund(e, row, order.UnknownOrder, false)
	case first != nil:
		if !row.Confirmed && (row.Ref == first.Ref || row.Ref == first.PaymentID) {
			row.Ref = "" // a refund sent by that name would take back the good payment
		}
		err = p.oweRefund(e, row, order.SecondPayment, first.Confirmed && row.Confirmed)
	case e.state == statePaid:
		// The shop marked its own row first. This is the payment that it has.
		p.emitPaid(e, row)
	case e.state != stateUnpaid || e.revived:
		err = p.refundLate(e, row)
	case !p.rightAmount(e, payment):
		err = p.refundWrongAmount(e, row)
	default:
		err = p.accept(e, row)
	}
	outcome := row.outcome()
	p.onCommit(p.cfg.Metrics.Payments.WithLabelValues(string(outcome)).Inc)
	return outcome, err
}

// mergeNames mends a payment that the shop reported under both of its names, which
// was taken for two until the gateway named them together.
func (p *paying) mergeNames(number string, payment order.Payment) error {
	rows := p.payments[number]
	named := slices.DeleteFunc(slices.Clone(rows), func(r *paymentRow) bool { return !r.is(payment) })
	if !payment.Confirmed || len(named) != 2 {
		return nil
	}
	extra := named[1]
	if extra.RefundID == "" {
		extra = named[0]
	}
	if withdrawn, err := p.withdrawRefund(extra, "it was one payment under two names"); !withdrawn {
		return err
	}
	isExtra := func(r *paymentRow) bool { return r == extra }
	p.payments[number], p.fresh = slices.DeleteFunc(rows, isExtra), slices.DeleteFunc(p.fresh, isExtra)
	_, err := p.exec(sqlf("DELETE FROM lapse_payments WHERE order_no = ? AND payment_id = ?", number, extra.PaymentID))
	return err
}

// withdrawRefund dismisses a payment's refund, unless someone has acted on it.
func (p *paying) withdrawRefund(row *paymentRow, why string) (withdrawn bool, err error) {
	changed, err := p.exec(sqlf("UPDATE lapse_refunds SET state = ?, detail = ?, updated_at = ? WHERE refund_id = ? AND state = ?",
		order.RefundDismissed, why, p.now, row.RefundID, order.RefundDue))
	return err == nil && changed > 0, err
}

func (r *paymentRow) outcome() order.Outcome {
	if r.RefundID != "" {
		return order.OutcomeRefundDue
	}
	return order.OutcomePaid
}

func goodPayment(rows []*paymentRow) *paymentRow {
	if i := slices.IndexFunc(rows, func(r *paymentRow) bool { return r.RefundID == "" }); i >= 0 {
		return rows[i]
	}
	return nil
}

// likelyGateway is for a payment that the shop reported without naming one.
func (p *paying) likelyGateway(e *entry, payment order.Payment) string {
	all := tradesOf(e, p.attempts[e.key]).Attempts
	for _, a := range all {
		if len(all) == 1 || a.Ref != "" && (a.Ref == payment.ID || a.Ref == payment.Ref) {
			return a.Gateway
		}
	}
	return e.gateway
}

// rightAmount compares whatever both sides have stated.
func (p *paying) rightAmount(e *entry, payment order.Payment) bool {
	if payment.Currency != "" && e.currency != "" && payment.Currency != e.currency {
		return false
	}
	covers := func(asked *int64) bool {
		return asked != nil && (*payment.Amount == *asked || payment.Subtotal != nil && *payment.Subtotal == *asked)
	}
	if payment.Amount == nil || e.amount == nil || covers(e.amount) {
		return true
	}
	return slices.ContainsFunc(p.attempts[e.key], func(a order.Attempt) bool {
		otherTrade := payment.Gateway != "" && a.Gateway != payment.Gateway ||
			payment.Ref != "" && a.Ref != "" && a.Ref != payment.Ref && a.Ref != payment.ID
		return !otherTrade && covers(a.Amount)
	})
}

// accept pays an unpaid order.
func (p *paying) accept(e *entry, row *paymentRow) error {
	p.emitPaid(e, row)
	if p.tables.Bundled {
		e.state, e.pending, p.sold = statePaid, nil, append(p.sold, e)
		return nil
	}
	if e.pending != nil {
		p.awaitShop(e)
	}
	if len(p.tables.OnPaid) == 0 {
		return nil
	}
	if err := p.runStatements(p.tables.OnPaid, e, order.Payment{ID: row.PaymentID, Amount: cmp.Or(row.Amount, e.amount)}); err != nil {
		return err
	}
	return p.orders(sqlf(" WHERE ").add(oneOf(p.tables.Orders.Key, []string{e.key})), func(now orderRow) error {
		if e.state = now.state; e.state != stateUnpaid {
			e.pending = nil
		}
		return nil
	})
}

func (p *paying) emitPaid(e *entry, row *paymentRow) {
	p.emit(order.EventPaid, e, order.EventData{PaymentID: row.PaymentID, Amount: cmp.Or(row.Amount, e.amount), Currency: row.Currency})
}

func (p *paying) refundLate(e *entry, row *paymentRow) error {
	logged, err := column[int](p.session, sqlf("SELECT 1 FROM lapse_close_log WHERE order_key = ?", e.key))
	if err != nil {
		return err
	}
	if len(logged) > 0 {
		p.conflict(e, metrics.CloseWon, "payment "+row.PaymentID+" came after the close")
	}
	// Two reports may be one payment under two names, unless the gateway made both.
	rows := p.payments[e.number]
	distinct := len(rows) == 1 || !slices.ContainsFunc(rows, func(r *paymentRow) bool { return !r.Confirmed })
	return p.oweRefund(e, row, order.LatePayment, len(logged) > 0 && e.state == stateClosed && distinct)
}

func (p *paying) refundWrongAmount(e *entry, row *paymentRow) error {
	if e.pending != nil {
		e.pending.Held, e.dirty = clip("payment "+row.PaymentID+" is not for the order's amount and currency"), true
		p.flag(e)
	}
	return p.oweRefund(e, row, order.WrongAmount, false)
}

// repeat answers as the first time, unless the repeat shows that a refund which
// no one has approved is a mistake: the order has come after all, or the gateway
// explains the amount.
func (p *paying) repeat(e *entry, row *paymentRow, payment order.Payment) (order.Outcome, error) {
	if payment.Confirmed && !row.Confirmed {
		if err := p.confirm(row, payment); err != nil {
			return "", err
		}
	}
	if row.RefundID == "" || e.key == "" || e.state != stateUnpaid || e.revived || goodPayment(p.payments[e.number]) != nil {
		return row.outcome(), nil
	}
	payment.Amount, payment.Currency = row.Amount, row.Currency
	if !p.rightAmount(e, payment) {
		return row.outcome(), nil
	}
	if withdrawn, err := p.withdrawRefund(row, "the payment paid its order after all"); !withdrawn {
		return row.outcome(), err
	}
	return order.OutcomePaid, p.reinstate(e, row)
}

// reinstate pays an order with a payment that was to be refunded.
func (p *paying) reinstate(e *entry, row *paymentRow) error {
	row.RefundID = ""
	if _, err := p.exec(sqlf("UPDATE lapse_payments SET refund_id = '' WHERE order_no = ? AND payment_id = ?", row.OrderNo, row.PaymentID)); err != nil {
		return err
	}
	return p.accept(e, row)
}

// confirm replaces what the shop said of a payment with the gateway's own word.
func (p *paying) confirm(row *paymentRow, payment order.Payment) error {
	oldID := row.PaymentID
	row.PaymentID, row.Ref, row.Gateway, row.Confirmed = payment.ID, cmp.Or(payment.Ref, row.Ref), payment.Gateway, true
	row.Amount, row.Currency = cmp.Or(payment.Amount, row.Amount), cmp.Or(payment.Currency, row.Currency)
	set := sqlf("payment_id = ?, ref = ?, gateway = ?, amount = ?, currency = ?", row.PaymentID, row.Ref, row.Gateway, row.Amount, row.Currency)
	_, err := p.exec(sqlf("UPDATE lapse_payments SET confirmed = TRUE, ").add(set).then(" WHERE order_no = ? AND payment_id = ?", row.OrderNo, oldID))
	if err == nil && row.RefundID != "" {
		// Once a refund may have been sent, its terms must not change.
		_, err = p.exec(sqlf("UPDATE lapse_refunds SET ").add(set).then(" WHERE refund_id = ? AND state = ?", row.RefundID, order.RefundDue))
	}
	return err
}
