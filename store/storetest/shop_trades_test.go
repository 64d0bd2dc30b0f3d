package storetest

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/lapse/lapse/internal/lifecycle"
	"github.com/lapse/lapse/internal/lists"
	"github.com/lapse/lapse/order"
	"github.com/lapse/lapse/store/sqlstore"
)

const (
	basketSchema = `CREATE TABLE o (id INT PRIMARY KEY, sn VARCHAR(9) UNIQUE, state INT DEFAULT 0, made DATETIME DEFAULT '2024-06-01', cents INT);
		CREATE TABLE trade (no VARCHAR(9), order_id INT, cents INT, KEY (no), KEY (order_id));`
	basketFile = `orders: {table: o, key: id, number: sn, created_at: made, amount: {column: cents, unit: minor}, status: {column: state, unpaid: [0], paid: [1], closed: 2}}
order_of_trade: SELECT order_id FROM trade WHERE no = :payment_ref AND :gateway = 'http'
on_paid: ['UPDATE o SET state = 1 WHERE id = :key AND cents = :amount']
`
	basketAttempts = "attempts: SELECT 'http' AS gateway, no AS payment_ref, cents AS amount FROM trade WHERE order_id = :key"
	// Trade T is for A and B. The trade of C is named like order A.
	baskets = `INSERT INTO o (id, sn, cents) VALUES (1, 'A', 300), (2, 'B', 700), (3, 'C', 300);
		INSERT INTO trade VALUES ('T', 1, 1000), ('T', 2, 1000), ('T', 2, 1000), ('T', NULL, 1000), ('A', 3, 300);`
	states = "SELECT GROUP_CONCAT(state ORDER BY id) FROM o"
)

func notified(trade string, cents int64) order.Payment {
	return confirmedBy("http", order.Payment{OrderNo: trade, Ref: trade, ID: "pay-" + trade, Amount: &cents})
}

func TestTradePaysEveryOrderThatItIsFor(t *testing.T) {
	t.Parallel()
	unnamed, reported := notified("T", 1000), notified("T", 1000)
	unnamed.Ref, reported.Ref, reported.Confirmed = "", "", false
	asked := notified("T", 1000)
	asked.OrderNo = "B"
	for name, request := range map[string]sqlstore.PayRequest{
		"a notification":             {Payment: notified("T", 1000)},
		"one that has only a number": {Payment: unnamed},
		"the shop's report":          {Payment: reported},
		"the answer about one order": {Payment: asked, Key: "2"},
	} {
		t.Run(name, func(t *testing.T) {
			r := shopRig(t, basketSchema+baskets, basketFile+basketAttempts)
			for range 2 {
				same(t, "result", r.tryPay(request), sqlstore.PayResult{Outcome: order.OutcomePaid})
			}
			r.pay(notified("T", 1000), order.OutcomePaid)
			r.wantSQL(states, "1,1,0")
			r.wantEvents("order.paid A", "order.paid B")
			r.wantRefunds()
		})
	}
}

func TestTradeNamedLikeAnotherOrderPaysItsOwn(t *testing.T) {
	r := shopRig(t, basketSchema+baskets, basketFile+basketAttempts)
	r.pay(notified("A", 300), order.OutcomePaid)
	r.wantSQL(states, "0,0,1")
	r.pay(order.Payment{OrderNo: "A", ID: "cash", Amount: new(int64(300))}, order.OutcomePaid)
	r.wantSQL(states, "1,0,1")
}

func refundedCents(r *rig) []string {
	return slices.Sorted(slices.Values(lists.Map(r.refunds(), func(f order.Refund) string { return fmt.Sprint(f.OrderNo, " ", f.Reason, " ", *f.Amount) })))
}

func TestTradeOfTheWrongAmountHoldsAllItsOrders(t *testing.T) {
	r := shopRig(t, basketSchema+baskets, basketFile)
	r.pay(notified("T", 701), order.OutcomeRefundDue)
	same(t, "refunds", refundedCents(r), []string{"A wrong_amount 210", "B wrong_amount 491"})
	noError(t, r.sweep())
	r.wantSQL(states, "0,0,2")
}

func TestOnlyTheShareOfAClosedOrderIsRefunded(t *testing.T) {
	r := shopRig(t, basketSchema+baskets, basketFile)
	r.close(timerFor("1"), lifecycle.Closed)
	r.pay(notified("T", 1000), order.OutcomeRefundDue)
	same(t, "refunds", refundedCents(r), []string{"A late_payment 300"})
	r.wantSQL(states, "2,1,0")
}

func TestShopsReportOfASharedTradeIsDividedUnlessItIsTheOrdersOwnPart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		amount *int64
		states string
	}{"the whole": {new(int64(1000)), "1,1,0"}, "its own part": {new(int64(300)), "1,0,0"}, "no amount": {nil, "1,1,0"}} {
		t.Run(name, func(t *testing.T) {
			r := shopRig(t, basketSchema+baskets, basketFile)
			r.pay(order.Payment{OrderNo: "A", ID: "p", Ref: "T", Gateway: "http", Amount: c.amount}, order.OutcomePaid)
			r.wantSQL(states, c.states)
		})
	}
}

func TestLateReportOfASharedTradeNeverSendsBackAnotherOrdersShare(t *testing.T) {
	t.Parallel()
	for ref, want := range map[string]string{"T": "300 approved", "": "1000 due"} {
		t.Run("ref "+ref, func(t *testing.T) {
			r := shopRig(t, basketSchema+baskets, basketFile, func(c *sqlstore.Config) { c.AutoRefund = true })
			r.close(timerFor("1"), lifecycle.Closed)
			report := order.Payment{OrderNo: "A", ID: "p", Ref: ref, Gateway: "http", Amount: new(int64(1000))}
			r.pay(report, order.OutcomeRefundDue)
			r.wantSQL("SELECT GROUP_CONCAT(CONCAT(amount, ' ', state)) FROM lapse_refunds", want)
			if report.OrderNo = "B"; ref != "" {
				r.pay(report, order.OutcomePaid)
			}
		})
	}
}

func TestOrderThatIsBusyWhenItsTradeIsPaidStaysOpenForItsShare(t *testing.T) {
	t.Parallel()
	for name, keep := range map[string]sqlstore.Keeping{"by notification": sqlstore.KeepAll, "by event": sqlstore.KeepNone} {
		t.Run(name, func(t *testing.T) {
			r := shopRig(t, basketSchema+baskets, basketFile)
			release := r.holdRows("SELECT * FROM o WHERE id = 2 FOR UPDATE")
			same(t, "kept", r.tryPay(sqlstore.PayRequest{Payment: notified("T", 1000), Keep: keep}).Kept, true)
			release()
			r.close(timerFor("2"), lifecycle.Claimed)
			_, err := r.dispatcher().DrainInbox(t.Context())
			noError(t, err)
			r.wantSQL(states, "1,1,0")
			r.wantSQL("SELECT COUNT(*) FROM lapse_inbox", "0")
			r.wantRefunds()
		})
	}
}

func TestTradeForTooManyOrdersPaysNone(t *testing.T) {
	r := shopRig(t, basketSchema+"INSERT INTO trade SELECT 'T', i, 1 FROM "+series(101)+" n", basketFile)
	result := r.tryPay(sqlstore.PayRequest{Payment: notified("T", 1000), Keep: sqlstore.KeepAll})
	failsWith(t, result.Err, order.ErrConflict, "order_of_trade: it finds more than 100 orders")
	same(t, "kept", result.Kept, true)
}

func TestEveryCentOfATradeIsUsedOrOwedBackWhileItsOrdersClose(t *testing.T) {
	const trades = 15
	r := shopRig(t, basketSchema, basketFile)
	for i := range 2 * trades {
		r.exec(fmt.Sprintf("INSERT INTO o (id, sn, cents) VALUES (%[1]d, 'N%[1]d', 300 + 400 * (MOD(%[1]d, 2))); INSERT INTO trade VALUES ('T%[2]d', %[1]d, 1000)", i, i/2))
	}
	r.pay(notified("T0", 1000), order.OutcomePaid)
	r.close(timerFor("2"), lifecycle.Closed)
	var lapse errgroup.Group
	lapse.Go(r.sweep)
	for i := trades - 1; i > 0; i-- {
		noError(t, r.desk().Notify(t.Context(), notified(fmt.Sprint("T", i), 1000)))
	}
	err := lapse.Wait()
	_, drainErr := r.dispatcher().DrainInbox(t.Context())
	noError(t, errors.Join(err, drainErr))
	r.wantSQL("SELECT COUNT(*) FROM o LEFT JOIN lapse_refunds f ON f.order_no = sn WHERE o.state = 1 AND f.amount IS NULL OR o.state = 2 AND f.amount = cents", fmt.Sprint(2*trades))
}

func TestLockedTableOfTradesIsNotTakenForNoTrades(t *testing.T) {
	onlyOnMySQL(t)
	r := shopRig(t, basketSchema+baskets, "orders: {table: o, key: id, number: sn, created_at: made, status: {column: state, unpaid: [0], paid: [1], closed: 2}}\n"+basketAttempts+" FOR UPDATE")
	defer r.holdRows("UPDATE trade SET cents = 1")()
	if r.SearchTrades(t.Context(), []order.Payment{notified("T", 1000)}) == nil {
		t.Error("the search has found nothing, and does not say that it could not look")
	}
}
