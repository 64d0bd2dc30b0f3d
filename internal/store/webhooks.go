package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/lapse/lapse/order"
)

type webhookRetryRow struct {
	ID        int64
	Event     []byte
	CreatedAt order.Time `gorm:"autoCreateTime:false"`
	NextAt    order.Time
}

func (webhookRetryRow) TableName() string { return "lapse_webhook_retries" }

// SetAsideWebhooks keeps events that the endpoint refused, so that they hold up
// no others.
func (s *Store) SetAsideWebhooks(ctx context.Context, events []order.Event) error {
	rows := make([]webhookRetryRow, len(events))
	for i, event := range events {
		encoded, err := json.Marshal(event)
		if err != nil {
			return err
		}
		rows[i] = webhookRetryRow{Event: encoded, CreatedAt: s.Now(), NextAt: s.Now().Add(time.Second)}
	}
	return insert(s.read(ctx), rows)
}

// RetryWebhooks hands up to limit of those events to send, which reports for each
// whether it was taken. The pause before the next try is the event's age, up to
// an hour.
func (s *Store) RetryWebhooks(ctx context.Context, limit int, send func(context.Context, []order.Event) []error) (more bool, err error) {
	const table = "lapse_webhook_retries"
	rows, err := lease(ctx, s, table, "id", sqlf("1=1 ORDER BY next_at"), limit, SinkTimeout, func(r webhookRetryRow) int64 { return r.ID })
	if len(rows) == 0 {
		return false, err
	}
	events := make([]order.Event, len(rows))
	for i, row := range rows {
		if err := json.Unmarshal(row.Event, &events[i]); err != nil {
			return false, err
		}
	}
	sendCtx, cancel := context.WithTimeout(ctx, SinkTimeout)
	defer cancel()
	failures := send(sendCtx, events)
	return len(rows) == limit, s.write(ctx, func(t *txn) error {
		var taken []int64
		for i, row := range rows {
			if failures[i] == nil {
				taken = append(taken, row.ID)
			} else if err := postpone(t.session, table, "id", []int64{row.ID}, t.now.Add(min(t.now.Sub(row.CreatedAt), time.Hour))); err != nil {
				return err
			}
		}
		return remove(t.session, table, "id", taken)
	})
}
