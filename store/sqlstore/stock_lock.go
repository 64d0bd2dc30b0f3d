package sqlstore

import (
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/lapse/lapse/internal/lists"
	"github.com/lapse/lapse/internal/mapping"
)

// stockRow is a locked stock row, and how many units are to move on it.
type stockRow struct {
	sku     string
	busy    bool // someone else holds it, so it is not locked after all
	counted bool // it meets the entry's where
	// room is the lowest of the counters to subtract from, if there are any.
	room  *decimal.Decimal
	units decimal.Decimal
}

// left is how many more whole units can be subtracted.
func (r *stockRow) left() int64 { return max(0, r.room.Sub(r.units).IntPart()) }

// stockWait is how long a transaction waits for stock rows that others hold.
type stockWait int

const (
	// waitASecond is for a caller who needs an answer. In a sale someone always holds
	// the row, briefly.
	waitASecond stockWait = iota
	// waitBriefly is for a batch of closes, whose other orders would wait too.
	waitBriefly
	waitNever
)

// briefWait is long enough for the turns of lapse's own batches.
const briefWait = 300 * time.Millisecond

// lockStock locks stock rows, and marks as busy those that it could not get. A SKU
// that has no row is missing from the result.
func (t *txn) lockStock(stock *stockTable, skus []string, counters []mapping.Counter, wait stockWait) (map[string]*stockRow, error) {
	slices.Sort(skus)
	skus = slices.Compact(skus)
	rows := make(map[string]*stockRow, len(skus))
	var awaited, tried []string
	for _, sku := range skus {
		if wait == waitNever || t.noWaitSKUs.has(stock.prefix+sku) {
			tried = append(tried, sku)
		} else {
			awaited = append(awaited, sku)
		}
	}
	var limit time.Duration
	if wait == waitBriefly {
		limit = briefWait
	}
	var err error
	if len(awaited) > 0 {
		err = t.mayFail(func() error { return t.readStock(stock, awaited, counters, t.awaitRows, limit, rows) })
	}
	if err != nil && t.db.ErrorAbortsTx { // the locks that it had taken are gone
		clear(rows)
	}
	if fault := t.db.Diagnose(err); fault.LockTimeout || fault.TimeLimit {
		tried, err = skus, nil
	}
	if err != nil {
		return nil, err
	}
	if err := t.readStock(stock, tried, counters, t.skipLocked, 0, rows); err != nil {
		return nil, err
	}
	missing := lists.Filter(skus, func(sku string) bool { return rows[sku] == nil })
	if err := t.findStock(stock, missing, rows); err != nil {
		return nil, err
	}
	for _, sku := range skus {
		switch row, name := rows[sku], stock.prefix+sku; {
		case row == nil || !row.busy:
			t.noWaitSKUs.clear(name)
		case wait == waitASecond:
			t.noWaitSKUs.mark(name)
		case wait == waitBriefly:
			t.queuedSKUs.mark(name)
		}
	}
	return rows, nil
}

// findStock looks without a lock for SKUs that are not in rows yet. A row is gone, is held by
// someone else, or spells its SKU otherwise under a case-blind collation.
func (s session) findStock(stock *stockTable, skus []string, rows map[string]*stockRow) error {
	exact := map[string]*stockRow{}
	if err := s.readStock(stock, skus, nil, noLock, 0, exact); err != nil {
		return err
	}
	for _, sku := range slices.Compact(slices.Sorted(slices.Values(skus))) {
		found := map[string]*stockRow{}
		if exact[sku] != nil {
			found[sku] = exact[sku]
		} else if err := s.readStock(stock, []string{sku}, nil, noLock, 0, found); err != nil {
			return err
		}
		for spelling, row := range found {
			if rows[spelling] == nil {
				row.busy, rows[spelling] = true, row
			}
			rows[sku] = rows[spelling]
		}
	}
	return nil
}

// locking returns the end of a SELECT of some rows, from its WHERE on. skipLocked is one.
type locking func(k uniqueKey, which query) (query, error)

func noLock(_ uniqueKey, which query) (query, error) { return where(which), nil }

func (s session) awaitRows(k uniqueKey, which query) (query, error) {
	return where(which).then(k.inOrder() + s.db.ForUpdate), nil
}

// readStock gives each statement a time limit, unless that is zero.
func (s session) readStock(stock *stockTable, skus []string, counters []mapping.Counter, lock locking, limit time.Duration, into map[string]*stockRow) error {
	falling := lists.Filter(counters, func(c mapping.Counter) bool { return c.Kind != mapping.Add })
	values := make([]decimal.Decimal, len(falling))
	var counted bool
	key, dest, sku := stock.keyScan()
	head, dest := "SELECT "+key+", "+stock.counted(), append(dest, &counted)
	for i, c := range falling {
		head, dest = head+", COALESCE("+c.Column.SQL()+", 0)", append(dest, &values[i])
	}
	if len(falling) == 0 { // asked for the key alone, MySQL scans a small table, and waits for rows that others hold
		head, dest = head+", "+stock.Release[0].Column.SQL()+" IS NULL", append(dest, new(bool))
	}
	head = s.db.within(limit, head+" FROM "+stock.Table.SQL()+s.db.UseIndex(stock.Index))
	for chunk := range slices.Chunk(skus, BatchSize) {
		tail, err := lock(stock.uniqueKey, stock.withKeys(chunk))
		if err != nil {
			return err
		}
		err = s.each(sqlf(head).add(tail), func() error {
			row := &stockRow{sku: sku(), counted: counted}
			if len(values) > 0 {
				row.room = new(slices.MinFunc(values, decimal.Decimal.Cmp))
			}
			into[row.sku] = row
			return nil
		}, dest...)
		if err != nil {
			return err
		}
	}
	return nil
}
