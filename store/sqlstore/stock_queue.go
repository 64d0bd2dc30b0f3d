package sqlstore

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lapse/lapse/internal/lifecycle"
	"github.com/lapse/lapse/internal/lists"
)

const (
	// turnWait is how long one wait for a stock row lasts, before another begins. The
	// transaction holds nothing else meanwhile, so it can wait long.
	turnWait = 30 * time.Second
	// markLife is how long a row that outlasted a wait is not waited for. It must end: a row
	// with a line of waiters is never free, so an instance that only tried it would be shut
	// out for as long as a sale lasts.
	markLife = 2 * time.Second
)

// rowMarks remembers the SKUs whose stock rows have lately outlasted a wait.
type rowMarks struct{ since sync.Map }

func (m *rowMarks) mark(sku string)  { m.since.LoadOrStore(sku, time.Now()) }
func (m *rowMarks) clear(sku string) { m.since.Delete(sku) }

func (m *rowMarks) has(sku string) bool {
	since, marked := m.since.Load(sku)
	if marked && time.Since(since.(time.Time)) > markLife {
		m.clear(sku)
		return false
	}
	return marked
}

// StockWait is some stock rows that orders of one flow are queued for.
type StockWait struct {
	Flow *Flow
	SKUs lifecycle.SKUSet
}

// AwaitedStock returns what the orders in the stock queue are waiting for.
func (s *Store) AwaitedStock(ctx context.Context) (waits []StockWait, err error) {
	if s.knownEmpty(&s.Wake.Stock) {
		return nil, nil
	}
	var flow string
	var set lifecycle.SKUSet
	err = s.session(ctx).each(sqlf("SELECT DISTINCT flow, waits_for FROM lapse_pending WHERE queue = ? AND ", stockQueue).add(s.flows.own()),
		func() error { waits = append(waits, StockWait{s.flow(flow), set}); return nil }, &flow, &set)
	return waits, err
}

// errTurnNotCome hides the server's error, which is no fault of the orders and must not split
// their batch.
var errTurnNotCome = errors.New("the wait for the stock rows has run out")

// CloseWhenStockFree waits for the stock rows of some SKUs, and then closes a batch of the orders
// that are queued for them. more is false once there are none, or if the wait ran out. It calls
// latest again after the wait, which a Reading would not outlast.
func (f *Flow) CloseWhenStockFree(ctx context.Context, set lifecycle.SKUSet, latest func() lifecycle.Reading) (more bool, err error) {
	requests, err := f.queued(ctx, sqlf("waits_for = ? ORDER BY next_at", string(set)), latest())
	if len(requests) == 0 {
		return false, err
	}
	results, err := f.closeWith(requests, func(jobs []closeJob) error {
		return f.writeAfterLocking(ctx, set.SKUs(), func(t *txn) error {
			reading := latest()
			for _, job := range jobs {
				job.request.Reading = reading
			}
			return t.close(jobs)
		})
	})
	if errors.Is(err, errTurnNotCome) {
		return false, nil
	}
	return slices.ContainsFunc(results, func(r CloseResult) bool { return r.Outcome != lifecycle.Busy }), err
}

// writeAfterLocking runs fn in a transaction that begins by waiting for stock rows.
func (f *Flow) writeAfterLocking(ctx context.Context, names []string, fn func(*txn) error) error {
	ctx, cancel := context.WithTimeout(ctx, turnWait+TxTimeout)
	defer cancel()
	tx, err := f.db.turnPool.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	db := f.sessionOn(ctx, tx)
	for _, stock := range f.stock {
		var skus []string
		for _, name := range names {
			if sku, ok := strings.CutPrefix(name, stock.prefix); ok {
				skus = append(skus, sku)
			}
		}
		if err := db.readStock(stock, skus, nil, db.awaitRows, 0, map[string]*stockRow{}); f.db.contended(err) || f.db.Diagnose(err).TimeLimit {
			return errTurnNotCome
		} else if err != nil {
			return err
		}
	}
	ctx, cancel = context.WithTimeout(ctx, TxTimeout)
	defer cancel()
	return f.commit(ctx, tx, fn)
}

// CloseIfStockFree closes those orders of the stock queue whose rows are free just now. It leaves
// out the given sets, for which someone is waiting.
func (f *Flow) CloseIfStockFree(ctx context.Context, except []lifecycle.SKUSet, latest func() lifecycle.Reading) error {
	others := sqlf("NOT ").add(in("waits_for", except))
	for after := ""; ; {
		requests, err := f.queued(ctx, others.then(" AND order_key > ? ORDER BY order_key", after), latest())
		if len(requests) == 0 {
			return err
		}
		after = requests[len(requests)-1].Key
		if _, err := f.CloseAndWait(ctx, requests); err != nil {
			return err
		}
	}
}

// queued finds, while incoming events are unread, only the orders that must leave the queue and start
// again. Other turns would close nothing, and keep the rows from the orders and payments among those events.
func (f *Flow) queued(ctx context.Context, which query, reading lifecycle.Reading) ([]CloseRequest, error) {
	if !f.Transition() && !f.Rules().AllowsClose(reading, lifecycle.Grounds{}, f.Now()) {
		which = sqlf("next_at < ? AND ", f.Now().Add(-lifecycle.ReadyFor)).add(which)
	}
	size := f.batchSize()
	if len(f.tables.OnClose) > 0 || f.tables.Attempts != nil {
		size = min(size, fewOrders) // those run once for each order, while the shop waits for its row
	}
	keys, err := column[string](f.session(ctx), sqlf("SELECT order_key FROM lapse_pending"+f.db.UseIndex("lapse_pending_queue")+" WHERE queue = ? AND flow = ? AND ", stockQueue, f.name).
		add(which).then(" LIMIT ?", size))
	if err != nil {
		return nil, err
	}
	turn := lifecycle.StockFree{TakenAt: f.Now()}
	return lists.Map(keys, func(key string) CloseRequest { return CloseRequest{key, turn, reading} }), nil
}
