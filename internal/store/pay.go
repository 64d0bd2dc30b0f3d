package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/lapse/lapse/broker"
	"github.com/lapse/lapse/order"
)

// PayJob reports one payment.
type PayJob struct {
	Payment order.Payment
	// Key names the order, if the caller knows it.
	Key string
	// KeepEarly keeps a payment whose order lapse does not know, until the order
	// comes or the wait is over. Without it, Err is an order.ErrNotFound.
	KeepEarly bool

	// Outcome is empty if Err is set, or if the payment was kept.
	Outcome order.Outcome
	// Kept means that the payment is safe in the inbox. If Err is set too, its
	// order is there but cannot take it yet, and will not close before it has.
	Kept bool
	Err  error

	orphan bool // its order is never coming
}

type paymentRow struct {
	OrderNo    string `gorm:"primaryKey"`
	PaymentID  string `gorm:"primaryKey"`
	Ref        string
	Gateway    string
	Amount     *int64
	Currency   string
	Confirmed  bool
	RefundID   string     // empty if the payment paid the order
	OrderedAt  order.Time // when the order was made, if known
	RecordedAt order.Time
}

func (paymentRow) TableName() string { return "lapse_payments" }

// is reports whether p is this payment, by either of its names. A trade is paid
// at most once, so a shared Ref says so too, if the gateway vouches for it: a shop
// may give two payments the same one.
func (r *paymentRow) is(p order.Payment) bool {
	if r.PaymentID == p.ID {
		return true
	}
	if r.Confirmed && p.Confirmed {
		return false
	}
	return r.Ref == p.ID || r.PaymentID == p.Ref || r.Confirmed != p.Confirmed && r.Ref != "" && r.Ref == p.Ref
}

// Pay records each payment once. It pays the order or becomes a refund.
func (s *Store) Pay(ctx context.Context, jobs []*PayJob) error {
	var valid []*PayJob
	for _, job := range jobs {
		if job.Outcome, job.Err = "", job.Payment.Validate(); job.Err == nil {
			valid = append(valid, job)
		}
	}
	var keep []*PayJob
	for chunk := range slices.Chunk(valid, BatchSize) {
		if err := s.read(ctx).findPaidOrders(chunk); err != nil {
			return err
		}
	}
	found := slices.DeleteFunc(slices.Clone(valid), func(job *PayJob) bool { return job.Err != nil })
	err := isolate(found, func(job *PayJob) string { return job.Key },
		func(jobs []*PayJob) error { return s.write(ctx, func(t *txn) error { return t.pay(jobs) }) },
		func(job *PayJob, err error) error {
			if job.Outcome, job.Err = "", err; contended(err) {
				job.Err = errOrderBusy()
			}
			return nil
		})
	if err != nil {
		return err
	}
	for _, job := range valid {
		if early := isNotFound(job.Err); job.Err != nil && !job.Kept && (job.KeepEarly || !early) {
			keep = append(keep, job)
		}
	}
	err = s.keep(ctx, collect(keep, func(job *PayJob) inboxRow { return newInboxRow(job.Payment.OrderNo, broker.Paid, job.Payment) }))
	for _, job := range keep {
		if job.Kept = err == nil; job.Kept && isNotFound(job.Err) {
			job.Err = nil
		}
	}
	return err
}

// findPaidOrders sets each job's Key, or its Err. A gateway names the trade, so
// a recorded attempt says best whose payment it is.
func (s session) findPaidOrders(jobs []*PayJob) error {
	var refs, numbers []string
	for _, job := range jobs {
		if p := job.Payment; job.Key == "" {
			if numbers = append(numbers, p.OrderNo); p.Confirmed {
				refs = append(refs, p.ID, cmp.Or(p.Ref, p.ID))
			}
		}
	}
	var attempts []attemptRow
	if len(refs) > 0 {
		if err := s.find(&attempts, in("ref", refs)); err != nil {
			return err
		}
	}
	keys, err := s.keysByNumber(numbers)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		if job.Key != "" {
			continue
		}
		p := job.Payment
		var owners []string
		for _, a := range attempts {
			if p.Confirmed && a.Gateway == p.Gateway && (a.Ref == p.ID || a.Ref == p.Ref) && !slices.Contains(owners, a.OrderKey) {
				owners = append(owners, a.OrderKey)
			}
		}
		if len(owners) != 1 {
			owners = keys[p.OrderNo]
		}
		if job.Key, job.Err = onlyKey(p.OrderNo, owners); job.orphan && isNotFound(job.Err) {
			job.Err = nil
		}
	}
	return nil
}

// paying is what one transaction knows and has decided so far.
type paying struct {
	*txn
	payments map[string][]*paymentRow // by order number
	attempts map[string][]order.Attempt
	fresh    []*paymentRow
	sold     []*entry
}

func (t *txn) pay(jobs []*PayJob) error {
	keys := collect(jobs, func(job *PayJob) string { return job.Key })
	locked, err := t.lock(slices.DeleteFunc(keys, func(key string) bool { return key == "" }))
	if err != nil {
		return err
	}
	numbers := numbersOf(t.entries)
	for _, job := range jobs {
		if locked.byKey[job.Key] == nil {
			numbers = append(numbers, job.Payment.OrderNo)
		}
	}
	p, err := t.beginPaying(numbers)
	if err != nil {
		return err
	}
	for _, job := range jobs {
		e := locked.byKey[job.Key]
		switch job.Outcome, job.Err = "", nil; {
		case locked.busy[job.Key]:
			job.Err = errOrderBusy()
		case e == nil && !job.orphan:
			job.Err = errNoOrder(job.Payment.OrderNo)
		default:
			if job.Outcome, err = p.record(e, job.Payment); err != nil {
				return err
			}
		}
	}
	return p.finish()
}

// beginPaying reads what is needed to judge payments of the locked orders.
func (t *txn) beginPaying(numbers []string) (p *paying, err error) {
	p = &paying{txn: t, payments: map[string][]*paymentRow{}}
	var known []*paymentRow
	if err := t.find(&known, in("order_no", numbers)); err != nil {
		return nil, err
	}
	for _, row := range known {
		p.payments[row.OrderNo] = append(p.payments[row.OrderNo], row)
	}
	if p.attempts, err = t.attemptsOf(t.entries); err != nil {
		return nil, err
	}
	return p, t.loadItems(t.entries)
}

func (p *paying) finish() error {
	if err := insert(p.session, p.fresh); err != nil || len(p.sold) == 0 {
		return err
	}
	if err := p.updateOrders(p.sold, p.assignStatus(string(order.Paid))); err != nil {
		return err
	}
	return p.moveStock(p.sold, sell)
}
