package store

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"gorm.io/gorm/clause"

	"github.com/lapse/lapse/broker"
	"github.com/lapse/lapse/order"
)

// waiting is the queue of orders whose closing has not begun.
const waiting = ""

// pendingRow is what lapse keeps about an unpaid order: its deadline and, once
// closing has begun, its claim.
type pendingRow struct {
	OrderKey  string `gorm:"primaryKey"`
	Policy    string
	ExpiresAt order.Time
	DueAt     order.Time // ExpiresAt plus grace
	Queue     string
	// NextAt is when to look at the order. It is never before lapse learned of
	// the deadline, so "all events up to NextAt are read" covers an order that
	// arrived overdue with its payment right behind it.
	NextAt    order.Time
	ClaimedAt order.Time
	Reason    order.CloseReason
	ClosedBy  order.ClosedBy
	Trades    []byte // a trades value, as it stood at the claim
	Tries     int
	Held      string
	Flagged   bool
	Paid      bool // lapse has its payment, and the shop's row does not show it yet
}

func (pendingRow) TableName() string { return "lapse_pending" }

// onlyWaits reports whether the row holds nothing but a deadline.
func (p *pendingRow) onlyWaits() bool { return p.Queue == waiting && !p.Flagged }

// entry is an order that a transaction has read.
type entry struct {
	orderRow
	pending *pendingRow // nil once the order has ended, and if lapse leaves it alone
	revived bool        // lapse closed it and the shop made it unpaid again

	stored, dirty bool // about pending: it is in the table; it must be written
}

func keysOf(entries []*entry) []string {
	return collect(entries, func(e *entry) string { return e.key })
}

// lockedOrders is the result of locking. A key in neither map names no order.
type lockedOrders struct {
	byKey map[string]*entry
	busy  map[string]bool
}

// lock locks the orders that no one else holds, and brings their pending rows in
// line with the order table.
func (t *txn) lock(keys []string) (lockedOrders, error) {
	l := lockedOrders{byKey: make(map[string]*entry, len(keys)), busy: map[string]bool{}}
	if err := t.useShopZone(); err != nil {
		return l, err
	}
	o := t.tables.Orders
	var entries []*entry
	tail := sqlf(t.db.forceIndex(t.tables.orderIndex) + " WHERE ").add(oneOf(o.Key, keys)).then(t.db.skipLocked())
	err := t.orders(tail, func(row orderRow) error {
		e := &entry{orderRow: row}
		l.byKey[row.key], entries = e, append(entries, e)
		return nil
	})
	if err != nil {
		return l, err
	}
	if missing := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return l.byKey[key] != nil }); len(missing) > 0 {
		if err := t.sortOutMissing(missing, l); err != nil {
			return l, err
		}
	}
	if err := t.loadPending(entries); err != nil {
		return l, err
	}
	t.entries = append(t.entries, entries...)
	return l, t.followOrders(entries)
}

// sortOutMissing tells orders that someone else holds from those that the shop
// has deleted or hidden, and forgets the latter.
func (t *txn) sortOutMissing(keys []string, l lockedOrders) error {
	o := t.tables.Orders
	present, err := column[string](t.session, sqlf("SELECT "+o.Key.Select()+" FROM "+o.Table.SQL()+" WHERE ").
		add(oneOf(o.Key, keys)).then(" AND ").add(t.tables.visible))
	if err != nil {
		return err
	}
	for _, raw := range present {
		l.busy[o.Key.Text(raw)] = true
	}
	return remove(t.session, "lapse_pending", "order_key", slices.DeleteFunc(keys, func(key string) bool { return l.busy[key] }))
}

func (s session) loadPending(entries []*entry) error {
	if len(entries) == 0 {
		return nil
	}
	byKey := make(map[string]*entry, len(entries))
	for _, e := range entries {
		byKey[e.key] = e
	}
	var p pendingRow
	q := sqlf(`SELECT order_key, policy, expires_at, due_at, queue, next_at, claimed_at, reason, closed_by,
		trades, tries, held, flagged, paid FROM lapse_pending` + s.db.forceIndex("PRIMARY") + " WHERE ").add(in("order_key", keysOf(entries)))
	return s.each(q, func() error {
		row := p
		byKey[p.OrderKey].pending, byKey[p.OrderKey].stored = &row, true
		return nil
	}, &p.OrderKey, &p.Policy, &p.ExpiresAt, &p.DueAt, &p.Queue, &p.NextAt, &p.ClaimedAt, &p.Reason, &p.ClosedBy,
		&p.Trades, &p.Tries, &p.Held, &p.Flagged, &p.Paid)
}

// followOrders takes in what the shop has done to the order table by itself:
// ended an order, moved its deadline, or made one that lapse has not seen.
func (t *txn) followOrders(entries []*entry) error {
	var unseen, ended []*entry
	for _, e := range entries {
		switch p := e.pending; {
		case e.state != stateUnpaid, t.tables.leftAlone(e.orderRow) && (p == nil || p.Queue == waiting):
			if p != nil {
				ended = append(ended, e)
			}
			e.pending = nil
		case p == nil:
			unseen = append(unseen, e)
		case t.tables.Orders.ExpiresAt == nil || e.expiresAt == p.ExpiresAt:
		case p.Queue == waiting, p.Reason == order.Timeout && len(p.Trades) == 0 && e.expiresAt > p.ExpiresAt:
			// No gateway has been asked, so an order that is held can still live on.
			if p.Queue != waiting {
				*p = pendingRow{OrderKey: e.key, Policy: p.Policy, ExpiresAt: p.ExpiresAt, DueAt: p.DueAt, Flagged: p.Flagged}
			}
			t.note(e.key, NoteMoved, "from %s to %s, in the order table", p.ExpiresAt, e.expiresAt)
			t.setDeadline(e, e.expiresAt)
		}
	}
	if err := t.rememberEnded(ended); err != nil || len(unseen) == 0 {
		return err
	}
	closed, err := column[string](t.session, sqlf("SELECT order_key FROM lapse_close_log"+t.db.forceIndex("PRIMARY")+" WHERE ").add(in("order_key", keysOf(unseen))))
	if err != nil {
		return err
	}
	paid, err := column[string](t.session, sqlf("SELECT order_no FROM lapse_payments WHERE refund_id = '' AND ").add(in("order_no", numbersOf(unseen))))
	if err != nil {
		return err
	}
	for _, e := range unseen {
		expiresAt, policy := t.firstDeadline(e.orderRow)
		if e.revived = slices.Contains(closed, e.key); e.revived || expiresAt == 0 {
			continue
		}
		e.pending = &pendingRow{OrderKey: e.key, Policy: policy}
		t.setDeadline(e, expiresAt)
		if slices.Contains(paid, e.number) {
			t.awaitShop(e)
		}
	}
	return nil
}

func numbersOf(entries []*entry) []string {
	return collect(entries, func(e *entry) string { return e.number })
}

// leftAlone reports whether an order is older than orders.since, or has NULL or
// a zero date where its deadline should come from.
func (t *tables) leftAlone(row orderRow) bool {
	from := row.createdAt
	if t.Orders.ExpiresAt != nil {
		from = row.expiresAt
	}
	return from == 0 || cmp.Or(row.createdAt, row.expiresAt) < t.Orders.Since
}

// firstDeadline works out the deadline of an order that lapse has not stored
// yet. It is zero if the order has none, or names a policy that does not exist.
func (s *Store) firstDeadline(row orderRow) (expiresAt order.Time, policy string) {
	switch {
	case s.tables.leftAlone(row):
		return 0, ""
	case s.tables.Orders.ExpiresAt != nil:
		return row.expiresAt, row.timeout
	}
	if d, err := time.ParseDuration(row.timeout); err == nil {
		return row.createdAt.Add(d), ""
	}
	p, ok := s.policy(cmp.Or(row.timeout, order.DefaultPolicy))
	if !ok {
		return 0, ""
	}
	return p.Deadline(row.createdAt), p.Name
}

// setDeadline stores a deadline and sets its timer. An order keeps the grace
// that it began with.
func (t *txn) setDeadline(e *entry, expiresAt order.Time) {
	p := e.pending
	grace := p.DueAt.Sub(p.ExpiresAt)
	if p.ExpiresAt == 0 {
		grace = t.grace(p.Policy)
	}
	p.ExpiresAt, p.DueAt = expiresAt, expiresAt.Add(grace)
	p.NextAt, e.dirty = max(p.DueAt, t.now), true
	t.timers = append(t.timers, broker.Timer{Key: e.key, Due: p.NextAt})
}

// claim begins closing, or hands a claim on, and puts the order in a queue.
func (t *txn) claim(e *entry, queue string) {
	p := e.pending
	p.ClaimedAt = cmp.Or(p.ClaimedAt, t.now)
	p.Queue, p.NextAt, e.dirty = queue, t.now, true
	if p.Reason == order.Cancelled {
		p.NextAt = 0 // someone is waiting for the answer, so it goes before any backlog
	}
	t.onCommit(t.Wake.Claims.Raise)
}

const heldForShop = "it is paid, but its row in the order table still says unpaid"

// awaitShop keeps a paid order from ever closing while the shop's row still says
// unpaid. It is looked at again like a held one, and flagged if that lasts.
func (t *txn) awaitShop(e *entry) {
	p := e.pending
	*p = pendingRow{
		OrderKey: e.key, Policy: p.Policy, ExpiresAt: p.ExpiresAt, DueAt: p.DueAt,
		Paid: true, Queue: order.NoGateway, ClaimedAt: t.now, NextAt: t.now.Add(min(t.cfg.RetryMax, t.cfg.HoldLimit)),
	}
	e.dirty = true
}

// hold leaves an order unpaid, to be tried again after a pause that grows.
func (t *txn) hold(e *entry, why string, notBefore order.Time) {
	p := e.pending
	t.claim(e, cmp.Or(p.Queue, order.NoGateway))
	if why = clip(why); why != p.Held && p.Tries < maxHoldNotes {
		t.note(e.key, NoteHeld, "%s", why)
	}
	p.Held = why
	p.Tries++
	pause := retryPause(p.Tries, t.cfg.RetryMax)
	if t.now.Sub(p.ClaimedAt) >= t.cfg.HoldLimit {
		t.flag(e)
		pause = 5 * t.cfg.RetryMax
	}
	p.NextAt = max(t.now.Add(pause), notBefore)
}

// maxHoldNotes keeps an error whose text changes with every try from filling
// the history.
const maxHoldNotes = 20

// retryPause doubles from half a second up to limit, with jitter so that orders
// that failed together do not come back together. It keeps no state, because the
// next try may be another instance's.
func retryPause(tries int, limit time.Duration) time.Duration {
	d := min(250*time.Millisecond<<min(tries, 20), limit)
	return d/2 + rand.N(d/2+1)
}

// flag asks for a person, once.
func (t *txn) flag(e *entry) {
	if p := e.pending; !p.Flagged {
		p.Flagged, e.dirty = true, true
		t.note(e.key, NoteFlagged, "%s", p.Held)
		t.emit(order.EventStuck, e, order.EventData{Reason: p.Held})
	}
}

func (t *txn) flushPending() error {
	var fresh, changed []*pendingRow
	var gone []string
	for _, e := range t.entries {
		switch {
		case e.pending == nil && e.stored:
			gone = append(gone, e.key)
		case e.pending == nil || !e.dirty:
		case !e.stored && e.pending.onlyWaits():
			fresh = append(fresh, e.pending)
		default:
			changed = append(changed, e.pending)
		}
		e.stored, e.dirty = e.pending != nil, false
	}
	if len(changed) > 0 {
		if err := t.orm.Clauses(clause.OnConflict{UpdateAll: true}).Create(&changed).Error; err != nil {
			return err
		}
	}
	err := insertMany(t.session, "lapse_pending (order_key, policy, expires_at, due_at, queue, next_at)", fresh, func(p *pendingRow) []any {
		return []any{p.OrderKey, p.Policy, int64(p.ExpiresAt), int64(p.DueAt), p.Queue, int64(p.NextAt)}
	})
	if err != nil {
		return err
	}
	return remove(t.session, "lapse_pending", "order_key", gone)
}
