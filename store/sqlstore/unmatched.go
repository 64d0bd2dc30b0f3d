package sqlstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"

	"gorm.io/gorm"

	"github.com/lapse/lapse/broker"
	"github.com/lapse/lapse/internal/lifecycle"
	"github.com/lapse/lapse/internal/lists"
	"github.com/lapse/lapse/internal/refusal"
	"github.com/lapse/lapse/order"
)

// Unmatched is an event that is waiting for its order.
type Unmatched struct {
	ID         int64          `json:"id"`
	Kind       string         `json:"kind"`
	OrderNo    string         `json:"order_no"`
	Payment    *order.Payment `json:"payment,omitempty"`
	ReceivedAt order.Time     `json:"received_at"`
	// Detail is set if the order is there but cannot take the event.
	Detail    string `json:"detail,omitempty"`
	Flow      string `json:"flow,omitempty" doc:"If the event, or a person, has named one."`
	Ambiguous bool   `json:"ambiguous,omitempty" doc:"It waits for a person to name its flow."`
}

// Unmatched returns a page of the inbox, oldest first. With a flow, it leaves out the events
// that name another.
func (s *Store) Unmatched(ctx context.Context, flow string, page Page) (events []Unmatched, next string, err error) {
	q := s.session(ctx).orm
	if flow != "" {
		q = q.Where("flow IN ('', ?)", flow)
	}
	return unmatchedAmong(q, page)
}

func unmatchedAmong(q *gorm.DB, page Page) (events []Unmatched, next string, err error) {
	rows, next, err := pageByID(q, page, oldestFirst, inboxRow.id)
	events = lists.Map(rows, func(r inboxRow) Unmatched {
		u := Unmatched{ID: r.ID, Flow: r.Flow, Ambiguous: r.Ambiguous, Kind: r.Kind, OrderNo: r.OrderNo, ReceivedAt: r.ReceivedAt, Detail: r.Detail}
		if r.Kind == broker.Paid {
			err = errors.Join(err, json.Unmarshal(r.Body, &u.Payment))
		}
		return u
	})
	return events, next, err
}

// Assign gives an event that waits in the inbox to this flow, which must have its order. A running
// instance then applies it.
func (f *Flow) Assign(ctx context.Context, id int64, act lifecycle.Act) error {
	return f.decideUnmatched(ctx, id, func(t *txn, row inboxRow) error {
		event, err := row.event()
		if err := cmp.Or(err, f.CheckPayments()); err != nil {
			return err
		}
		if found, err := t.candidates([]report{event.report()}); err != nil || found[0] == nil {
			return cmp.Or(err, refusal.FlowLacksOrder.With(f.name, row.OrderNo))
		}
		t.onCommit(f.Wake.Inbox.Raise)
		if err := t.run(sqlf("UPDATE lapse_inbox SET flow = ?, ambiguous = FALSE, detail = '', next_at = 0 WHERE id = ?", f.name, id)); err != nil {
			return err
		}
		return t.addAction(act, lifecycle.ActionAssign, row.Kind+" of order "+row.OrderNo, row.Body)
	})
}

// DiscardUnmatched removes an event whose flow is unclear, and keeps its body in the action log.
func (s *Store) DiscardUnmatched(ctx context.Context, id int64, act lifecycle.Act) error {
	if act.Reason == "" {
		return order.Invalid("reason", "is required, because the event may be a payment")
	}
	return s.whole.decideUnmatched(ctx, id, func(t *txn, row inboxRow) error {
		if err := remove(t.session, "lapse_inbox", "id", "next_at", []int64{id}); err != nil {
			return err
		}
		return t.addAction(act, lifecycle.ActionDiscard, row.Kind+" of order "+row.OrderNo, row.Body)
	})
}

func (f *Flow) decideUnmatched(ctx context.Context, id int64, decide func(*txn, inboxRow) error) error {
	return f.writePatiently(ctx, func(t *txn) error {
		rows, err := find[inboxRow](t.session, sqlf(" WHERE id = ?"+f.db.ForUpdate, id))
		switch {
		case err != nil:
			return err
		case len(rows) == 0:
			return refusal.EventGone.With(id)
		case !rows[0].Ambiguous:
			return refusal.FlowIsClear.With(id)
		}
		return decide(t, rows[0])
	})
}
