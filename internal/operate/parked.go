package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/lapse/lapse/internal/intake"
	"github.com/lapse/lapse/order"
)

const maxReplay = 500

// ParkedList is the oldest of the incoming events that could not be used.
type ParkedList struct {
	Messages []intake.Parked `json:"messages"`
	Total    int             `json:"total"`
}

// Parked returns up to limit parked messages, from every intake.
func (o *Operator) Parked(ctx context.Context, limit int) (ParkedList, error) {
	list := ParkedList{Messages: []intake.Parked{}}
	for _, source := range o.cfg.Intakes {
		oldest, total, err := source.Parked(ctx, limit)
		if err != nil {
			return ParkedList{}, err
		}
		list.Messages, list.Total = append(list.Messages, oldest...), list.Total+total
	}
	slices.SortStableFunc(list.Messages, func(a, b intake.Parked) int { return cmp.Compare(a.ParkedAt, b.ParkedAt) })
	list.Messages = list.Messages[:min(len(list.Messages), max(limit, 0))]
	return list, nil
}

// Replay moves parked messages back to their intake, and returns how many it
// found.
func (o *Operator) Replay(ctx context.Context, ids []string, why string) (replayed int, err error) {
	if len(ids) > maxReplay {
		return 0, order.Invalid("ids", "has %d entries; the limit is %d", len(ids), maxReplay)
	}
	for _, source := range o.cfg.Intakes {
		if err == nil && replayed < len(ids) {
			var n int
			n, err = source.Replay(ctx, ids)
			replayed += n
		}
	}
	if replayed == 0 {
		return 0, err
	}
	target := fmt.Sprintf("%d of: %s", replayed, strings.Join(ids, ", "))
	return replayed, cmp.Or(err, o.cfg.Store.RecordAction(context.WithoutCancel(ctx), "replay", target, "", why))
}

// ReplayAll replays the oldest 500 parked messages. It stops there because one
// that is still unusable is parked again at once.
func (o *Operator) ReplayAll(ctx context.Context, why string) (replayed int, err error) {
	list, err := o.Parked(ctx, maxReplay)
	if err != nil {
		return 0, err
	}
	var ids []string
	for _, message := range list.Messages {
		ids = append(ids, message.ID)
	}
	return o.Replay(ctx, ids, why)
}
