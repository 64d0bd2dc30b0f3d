package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/lapse/lapse/broker"
	"github.com/lapse/lapse/order"
)

// inboxRow is a report that its order could not take when it came. Taking one
// twice does no harm, so no index keeps them unique.
type inboxRow struct {
	ID         int64
	OrderNo    string
	Kind       string // one of the broker's kinds of event
	Body       []byte
	ReceivedAt order.Time
	NextAt     order.Time
	Detail     string
}

func (inboxRow) TableName() string { return "lapse_inbox" }

func newInboxRow[Body order.Payment | order.Attempt | order.Request](number, kind string, body Body) inboxRow {
	encoded, _ := json.Marshal(body) // plain strings and integers always encode
	return inboxRow{OrderNo: number, Kind: kind, Body: encoded}
}

func (s *Store) keep(ctx context.Context, rows []inboxRow) error {
	if len(rows) == 0 {
		return nil
	}
	return s.write(ctx, func(t *txn) error {
		// The fence looks for the number as the order table spells it.
		for i, row := range rows {
			if number, ok := canonical(s.tables.Orders.Number, row.OrderNo); ok {
				rows[i].OrderNo = number
			}
			rows[i].ReceivedAt = t.now
		}
		var kept []inboxRow
		numbers := slices.DeleteFunc(collect(rows, func(r inboxRow) string { return r.OrderNo }), func(n string) bool { return n == "" })
		if err := t.find(&kept, in("order_no", numbers)); err != nil {
			return err
		}
		t.onCommit(s.Wake.Inbox.Raise)
		return insert(t.session, slices.DeleteFunc(slices.Clone(rows), func(row inboxRow) bool {
			return slices.ContainsFunc(kept, func(k inboxRow) bool {
				return k.OrderNo == row.OrderNo && k.Kind == row.Kind && bytes.Equal(k.Body, row.Body)
			})
		}))
	})
}

// hurryInbox has reports that were waiting for these orders taken at once. It is
// only for speed: one that it misses is found by its next poll, and holds off
// the close until then.
func (t *txn) hurryInbox(numbers []string) error {
	if some, err := t.mayHave("lapse_inbox", "order_no", numbers); !some {
		return err
	}
	ids, err := column[int64](t.session, sqlf("SELECT id FROM lapse_inbox WHERE ").add(in("order_no", numbers)).then(" LIMIT ?", BatchSize))
	if len(ids) == 0 {
		return err
	}
	t.onCommit(t.Wake.Inbox.Raise)
	return postpone(t.session, "lapse_inbox", "id", ids, 0)
}

// unreadReports returns those of the numbers for which a payment or an attempt is
// waiting in the inbox.
func (t *txn) unreadReports(numbers []string) ([]string, error) {
	if some, err := t.mayHave("lapse_inbox", "order_no", numbers); !some {
		return nil, err
	}
	return column[string](t.session, sqlf("SELECT order_no FROM lapse_inbox WHERE kind IN (?, ?) AND ", broker.Paid, broker.Attempted).
		add(in("order_no", numbers)))
}

// DrainInbox offers one batch of waiting reports to their orders again. When an
// order has not come in time, or was rejected, its payments become refunds and
// its other reports are dropped.
func (s *Store) DrainInbox(ctx context.Context) (more bool, err error) {
	rows, err := lease(ctx, s, "lapse_inbox", "id", sqlf("1=1 ORDER BY next_at"), BatchSize, 5*time.Second, func(r inboxRow) int64 { return r.ID })
	if len(rows) == 0 {
		return false, err
	}
	hopeless, err := s.hopeless(ctx, rows)
	if err != nil {
		return false, err
	}
	var creates []*CreateJob
	var payments []*PayJob
	var reports []*Report
	results := make([]*error, len(rows))
	for i, row := range rows {
		if row.Kind == broker.Created && s.tables.Bundled {
			job := &CreateJob{RememberRejection: true, kept: true}
			if results[i] = &job.Err; decode(row.Body, &job.Request, results[i]) {
				creates = append(creates, job)
			}
			continue
		}
		if row.Kind == broker.Paid {
			job := &PayJob{Kept: true, orphan: hopeless(row)}
			if results[i] = &job.Err; decode(row.Body, &job.Payment, results[i]) {
				payments = append(payments, job)
			}
			continue
		}
		report := &Report{Kind: row.Kind, OrderNo: row.OrderNo}
		if results[i] = &report.err; row.Kind != broker.Attempted || decode(row.Body, &report.Attempt, results[i]) {
			reports = append(reports, report)
		}
	}
	if err := s.createKept(ctx, creates); err != nil {
		return false, err
	}
	// Payments go first, so that one beats a cancellation that waited beside it.
	if err := s.Pay(ctx, payments); err != nil {
		return false, err
	}
	if err := s.takeReports(ctx, reports); err != nil {
		return false, err
	}
	return len(rows) == BatchSize, s.write(ctx, func(t *txn) error {
		var done []int64
		again := map[string][]int64{}
		for i, row := range rows {
			if err := *results[i]; err == nil || hopeless(row) && row.Kind != broker.Paid && (isNotFound(err) || refused(err)) {
				done = append(done, row.ID)
			} else if isNotFound(err) {
				again[""] = append(again[""], row.ID)
			} else {
				again[clip(err.Error())] = append(again[clip(err.Error())], row.ID)
			}
		}
		for detail, ids := range again {
			// The pause is a quarter of the report's age, from 0.1 to 10 seconds.
			age := "(? - received_at)"
			q := sqlf("UPDATE lapse_inbox"+s.db.forceIndex("PRIMARY")+" SET detail = ?, next_at = ? + CASE WHEN "+age+" > 40000 THEN 10000 ELSE 100 + ROUND("+age+" / 4) END WHERE ",
				detail, t.now, t.now, t.now)
			if _, err := t.exec(q.add(in("id", ids))); err != nil {
				return err
			}
		}
		return remove(t.session, "lapse_inbox", "id", done)
	})
}

// createKept counts a rejection as done, since order.rejected has answered it.
func (s *Store) createKept(ctx context.Context, jobs []*CreateJob) error {
	if len(jobs) == 0 {
		return nil
	}
	err := s.Create(ctx, jobs)
	for _, job := range jobs {
		if job.Rejected {
			job.Err = nil
		}
	}
	return err
}

func decode[T any](body []byte, into *T, failure *error) bool {
	*failure = json.Unmarshal(body, into)
	return *failure == nil
}

// hopeless returns a test of whether to stop waiting for a report's order.
func (s *Store) hopeless(ctx context.Context, rows []inboxRow) (func(inboxRow) bool, error) {
	var rejected []string
	var err error
	if s.tables.Bundled {
		rejected, err = column[string](s.read(ctx), sqlf("SELECT order_no FROM lapse_rejections WHERE ").
			add(in("order_no", collect(rows, func(r inboxRow) string { return r.OrderNo }))))
	}
	cutoff := s.Now().Add(-s.cfg.OrderWait)
	return func(r inboxRow) bool { return r.ReceivedAt <= cutoff || slices.Contains(rejected, r.OrderNo) }, err
}

// Unmatched is a report that is waiting for its order.
type Unmatched struct {
	Kind       string         `json:"kind"`
	OrderNo    string         `json:"order_no"`
	Payment    *order.Payment `json:"payment,omitempty"`
	ReceivedAt order.Time     `json:"received_at"`
	// Detail is set if the order is there but cannot take the report.
	Detail string `json:"detail,omitempty"`
}

// Unmatched returns a page of the waiting reports, oldest first.
func (s *Store) Unmatched(ctx context.Context, page Page) (reports []Unmatched, next string, err error) {
	after, err := page.position()
	if err != nil {
		return nil, "", err
	}
	var rows []inboxRow
	err = s.read(ctx).orm.Where("id > ?", after).Order("id").Limit(page.size() + 1).Find(&rows).Error
	rows, next = cut(page, rows, func(r inboxRow) string { return strconv.FormatInt(r.ID, 10) })
	return collect(rows, func(r inboxRow) Unmatched {
		u := Unmatched{Kind: r.Kind, OrderNo: r.OrderNo, ReceivedAt: r.ReceivedAt, Detail: r.Detail}
		if r.Kind == broker.Paid {
			err = errors.Join(err, json.Unmarshal(r.Body, &u.Payment))
		}
		return u
	}), next, err
}
