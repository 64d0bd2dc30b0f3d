package redis

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lapse/lapse/internal/intake"
)

// A parked entry is these three fields, and then the original's.
const (
	reasonField   = "lapse_reason"
	parkedAtField = "lapse_parked_at"
	originField   = "lapse_origin"
	labelLength   = 6

	shownBytes = 4 << 10
)

func (c *Client) parkedKey() string { return c.prefix + ":parked" }

// park copies the entries that have a reason. They are acknowledged afterwards,
// so a crash in between parks one twice and never loses it.
func (c *Client) park(ctx context.Context, entries []entry, reasons []error) error {
	pipe := c.redis.Pipeline()
	var example error
	for i, reason := range reasons {
		if reason != nil {
			example = reason
			label := []string{reasonField, reason.Error(), parkedAtField, c.clock().String(), originField, entries[i].id}
			pipe.XAdd(ctx, &goredis.XAddArgs{Stream: c.parkedKey(), Values: append(label, entries[i].fields...)})
		}
	}
	if example == nil {
		return nil
	}
	added, err := pipe.Exec(ctx)
	if err != nil {
		return fmt.Errorf("park in %s: %w", c.parkedKey(), err)
	}
	c.log.Warn("parked unusable events", "stream", c.parkedKey(), "count", len(added), "example", example)
	return nil
}

// original takes a parked entry's label off.
func (e entry) original() entry {
	if len(e.fields) > labelLength && e.fields[0] == reasonField {
		e.fields = e.fields[labelLength:]
	}
	return e
}

func (e entry) parked() intake.Parked {
	original := e.original()
	message, err := original.message()
	body := message.Body
	if err != nil {
		body = []byte{'{'}
		for pair := range slices.Chunk(original.fields, 2) {
			if len(body) < shownBytes {
				body = appendField(body, shown(pair[0]), shown(pair[1]), false)
			}
		}
		body = append(body, '}')
	}
	p := intake.Parked{ID: e.id, Kind: shown(original.kind()), Reason: valueOf(e.fields, reasonField), Body: shown(string(body))}
	_ = p.ParkedAt.UnmarshalText([]byte(valueOf(e.fields, parkedAtField))) // unset in an entry that was added by hand
	return p
}

func shown(s string) string { return strings.ToValidUTF8(s[:min(len(s), shownBytes)], "") }

// Parked implements intake.Source.
func (c *Client) Parked(ctx context.Context, limit int) (oldest []intake.Parked, total int, err error) {
	pipe := c.redis.TxPipeline()
	length := pipe.XLen(ctx, c.parkedKey())
	found := pipe.Do(ctx, "XRANGE", c.parkedKey(), "-", "+", "COUNT", max(limit, 1))
	if _, err := interruptible(ctx, func() ([]goredis.Cmder, error) { return pipe.Exec(ctx) }); err != nil {
		return nil, 0, c.unreachable(ctx, err)
	}
	for _, e := range entriesOf(found.Val()) {
		if len(oldest) < limit {
			oldest = append(oldest, e.parked())
		}
	}
	return oldest, int(length.Val()), nil
}

// Replay implements intake.Source. The entries get new ids in the stream.
func (c *Client) Replay(ctx context.Context, ids []string) (int, error) {
	moved := 0
	for _, id := range ids {
		if !isEntryID(id) {
			continue
		}
		n, err := interruptible(ctx, func() (int64, error) { return c.replay(ctx, id) })
		if err != nil {
			return moved, c.unreachable(ctx, err)
		}
		moved += int(n)
	}
	return moved, nil
}

// replay deletes last, so a failure doubles the entry and never loses it.
func (c *Client) replay(ctx context.Context, id string) (int64, error) {
	reply, err := c.redis.Do(ctx, "XRANGE", c.parkedKey(), id, id).Result()
	found := entriesOf(reply)
	if err != nil || len(found) == 0 {
		return 0, err
	}
	if err := c.redis.XAdd(ctx, &goredis.XAddArgs{Stream: c.stream, Values: found[0].original().fields}).Err(); err != nil {
		return 0, err
	}
	return c.redis.XDel(ctx, c.parkedKey(), id).Result()
}

// isEntryID refuses what XRANGE would read as a range, such as "-" or "5".
func isEntryID(id string) bool {
	ms, sequence, _ := strings.Cut(id, "-")
	_, badMS := strconv.ParseUint(ms, 10, 64)
	_, badSequence := strconv.ParseUint(sequence, 10, 64)
	return badMS == nil && badSequence == nil
}
