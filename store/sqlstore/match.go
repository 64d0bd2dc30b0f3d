package sqlstore

import (
	"cmp"
	"context"
	"slices"

	"github.com/lapse/lapse/internal/lifecycle"
	"github.com/lapse/lapse/internal/lists"
	"github.com/lapse/lapse/order"
)

// findPaidOrders sets each request's Key, or its result's Err. A gateway names the trade, so
// a recorded attempt says best whose payment it is.
func (s session) findPaidOrders(jobs []payJob) error {
	jobs = lists.Filter(jobs, func(job payJob) bool { return job.request.Key == "" })
	payments := lists.Map(jobs, func(job payJob) order.Payment { return job.request.Payment })
	attempts, err := s.tradesOfPayments(payments)
	if err != nil {
		return err
	}
	keys, err := s.keysByNumber(lists.Map(payments, func(p order.Payment) string { return p.OrderNo }))
	if err != nil {
		return err
	}
	for _, job := range jobs {
		p := job.request.Payment
		owners := ownersOf(p, attempts)
		if len(owners) != 1 {
			owners = keys[p.OrderNo]
		}
		job.request.Key, job.result.Err = (Keys{p.OrderNo: owners}).Only(p.OrderNo)
		if !isNotFound(job.result.Err) {
			continue
		}
		if lacking := s.checkShards(); lacking != nil || job.request.GivenUp {
			job.result.Err = lacking
		}
	}
	return nil
}

// ownersOf returns the keys of the orders that have a trade which the payment came through.
func ownersOf(p order.Payment, attempts []attemptRow) (keys []string) {
	for _, a := range attempts {
		if lifecycle.CameThrough(p, a.attempt()) && !slices.Contains(keys, a.OrderKey) {
			keys = append(keys, a.OrderKey)
		}
	}
	return keys
}

// tradesNamedBy returns the stored attempts, of any flow, that a gateway's payment may name.
func (s session) tradesNamedBy(payments []order.Payment) ([]attemptRow, error) {
	var refs []string
	for _, p := range payments {
		if p.Confirmed {
			refs = append(refs, p.ID, cmp.Or(p.Ref, p.ID))
		}
	}
	if len(refs) == 0 {
		return nil, nil
	}
	return find[attemptRow](s, where(in("ref", refs)))
}

// tradesOfPayments returns those of them that are of this flow's orders.
func (s session) tradesOfPayments(payments []order.Payment) ([]attemptRow, error) {
	attempts, err := s.tradesNamedBy(payments)
	if err != nil || len(attempts) == 0 {
		return nil, err
	}
	entries, err := s.readKeys(lists.Map(attempts, func(a attemptRow) string { return a.OrderKey })...)
	byKey := entriesByKey(entries)
	return lists.Filter(attempts, func(a attemptRow) bool { return a.isOf(byKey[a.OrderKey]) }), err
}

// tradeSearchLimit is how many of the newest orders SearchTrades asks about, and
// how many of those that are unpaid.
const tradeSearchLimit = 2000

// SearchTrades looks for the orders of payments that name only a trade of the
// mapping's attempts query, and stores each trade that it finds. That query leads
// only from an order to its trades, so it is run for one order after another.
func (s *Store) SearchTrades(ctx context.Context, payments []order.Payment) error {
	for _, f := range s.flows {
		// With other flows to go on to, one that fails will say so when it is asked for the orders.
		if err := f.searchTrades(ctx, payments); err != nil && len(s.flows) == 1 {
			return err
		}
	}
	return nil
}

func (f *Flow) searchTrades(ctx context.Context, payments []order.Payment) error {
	if _, failure := f.trouble.state(); failure != nil || f.tables.Attempts == nil || f.tables.OrderOfTrade != nil || len(payments) == 0 {
		return nil
	}
	db := f.session(ctx)
	jobs, _ := jobsOf[PayResult](lists.Map(payments, func(p order.Payment) PayRequest { return PayRequest{Payment: p} }))
	if err := db.findPaidOrders(jobs); err != nil {
		return err
	}
	jobs = slices.DeleteFunc(jobs, func(job payJob) bool { return !job.request.Payment.Confirmed || !isNotFound(job.result.Err) })
	asked := map[string]bool{}
	for _, shard := range f.shards {
		newest := sqlf(" ORDER BY "+shard.Orders.Key.SQL()+" DESC LIMIT ?", tradeSearchLimit/len(f.shards))
		for _, tail := range []query{newest, shard.unpaidQuery(Window{}).add(newest)} {
			if len(jobs) == 0 {
				return nil
			}
			entries, err := db.on(shard).readEntries(tail)
			for i := 0; i < len(entries) && len(jobs) > 0 && err == nil; i++ {
				if e := entries[i]; !asked[e.Key] {
					asked[e.Key] = true
					jobs, err = db.claimTrades(e, jobs)
				}
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// claimTrades stores those of an order's trades that the payments came through,
// and returns the other payments.
func (s session) claimTrades(e *entry, jobs []payJob) ([]payJob, error) {
	attempts, err := s.shopAttempts(e)
	if err != nil && !s.db.faultOfTheOrder(err) {
		return nil, err
	}
	for _, a := range attempts {
		before := len(jobs)
		if jobs = slices.DeleteFunc(jobs, func(job payJob) bool { return lifecycle.CameThrough(job.request.Payment, a) }); len(jobs) == before {
			continue
		}
		a.PayableUntil = 0 // it was read outside the shop's zone, and a close reads it again
		if err := s.write(s.ctx, func(t *txn) error { t.remember(e, a); return nil }); err != nil {
			return nil, err
		}
	}
	return jobs, nil
}

// matchAgain returns the order that the payment of an unknown_order refund matches by now, if there
// is one. If that is another flow's, the payment and its refund move there. named is the flow that a
// person has given, if any.
func (f *Flow) matchAgain(ctx context.Context, r refundRow, named string) (_ *Flow, key string, err error) {
	payments, err := f.session(ctx).paymentsOf(r.OrderNo)
	i := slices.IndexFunc(payments[r.OrderNo], func(p lifecycle.Payment) bool { return p.ID == r.PaymentID })
	if err != nil || i < 0 {
		return f, "", err
	}
	request := PayRequest{Payment: payments[r.OrderNo][i].Payment, Flow: named}
	if err := f.SearchTrades(ctx, []order.Payment{request.Payment}); err != nil {
		return f, "", err
	}
	owner, key, err := f.ownerOf(ctx, request)
	if err == nil && key == "" {
		owner, key, err = f.ownerUnderAnotherName(ctx, request)
	}
	if err != nil || key == "" || owner == f {
		return f, key, err
	}
	return owner, key, owner.write(ctx, func(t *txn) error { return t.takeStray(r) })
}

// ownerUnderAnotherName finds an order that has the payment's trade at another gateway, which may be
// the same account. Two merchants can also use one trade number, so this only informs a person's decision.
func (f *Flow) ownerUnderAnotherName(ctx context.Context, request PayRequest) (owner *Flow, key string, err error) {
	trades, err := f.session(ctx).tradesNamedBy([]order.Payment{request.Payment})
	for i := 0; i < len(trades) && key == "" && err == nil; i++ {
		request.Payment.Gateway = trades[i].Gateway
		owner, key, err = f.ownerOf(ctx, request)
	}
	return owner, key, err
}

// ownerOf returns the flow and the key of a payment's order. The key is empty if there is none.
func (f *Flow) ownerOf(ctx context.Context, request PayRequest) (_ *Flow, key string, err error) {
	routes, err := f.route(ctx, []report{request.report()})
	if err != nil || routes[0].err != nil {
		return f, "", cmp.Or(err, cmp.Or(routes...).err)
	}
	owner := routes[0].flow
	db := owner.session(ctx)
	parts, err := db.splitByTrade(request)
	if len(parts) > 0 {
		request = parts[0]
	} else if err == nil {
		err = db.findPaidOrders([]payJob{{&request, new(PayResult)}})
	}
	return owner, request.Key, err
}

// takeStray moves a payment that matched no order, and its refund, to this flow.
func (t *txn) takeStray(r refundRow) error {
	if err := t.run(sqlf("UPDATE lapse_refunds SET flow = ? WHERE id = ?", t.name, r.ID)); err != nil {
		return err
	}
	return t.run(sqlf("UPDATE lapse_payments SET order_no = ? WHERE order_no = ? AND payment_id = ?", t.booked(r.OrderNo), bookedIn(r.Flow, r.OrderNo), r.PaymentID))
}

// takeRepeatedStrays moves unmatched payments to this flow when they are reported again and now
// match an order, so that each is seen to be a repeat. numbers are those of the jobs' orders.
func (t *txn) takeRepeatedStrays(jobs []payJob, numbers []string) error {
	if len(t.flows) == 1 && len(t.rules.Deployment.Flows) <= 1 {
		return nil
	}
	strays, err := find[refundRow](t.session, where(in("order_no", numbers)).then(" AND reason = ? AND flow <> ?", order.UnknownOrder, t.name))
	if err != nil {
		return err
	}
	for _, r := range strays {
		repeated := false
		for i, job := range jobs { // a shop's own ids of payments may repeat from flow to flow
			p := job.request.Payment
			repeated = repeated || job.request.Key != "" && numbers[i] == r.OrderNo && p.ID == r.PaymentID && (p.Confirmed || job.request.Flow == "")
		}
		if !repeated {
			continue
		}
		rows, err := find[paymentRow](t.session, sqlf(" WHERE order_no IN (?, ?) AND payment_id = ?", bookedIn(r.Flow, r.OrderNo), t.booked(r.OrderNo), r.PaymentID))
		if err == nil && len(rows) == 1 && rows[0].RefundID == r.RefundID { // or else an order has it by now
			err = t.takeStray(r)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
