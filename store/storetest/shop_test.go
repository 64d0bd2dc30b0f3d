package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lapse/lapse/broker"
	"github.com/lapse/lapse/internal/lifecycle"
	"github.com/lapse/lapse/internal/lists"
	"github.com/lapse/lapse/internal/mapping"
	"github.com/lapse/lapse/order"
	"github.com/lapse/lapse/reconcile/audit"
	"github.com/lapse/lapse/store/databases"
	"github.com/lapse/lapse/store/sqlstore"
)

func shopRig(t *testing.T, schema, file string, tweaks ...tweak) *rig {
	t.Parallel()
	return shopRigAt(t, emptyServer(t), schema, file, tweaks...)
}

func shopRigAt(t *testing.T, address, schema, file string, tweaks ...tweak) *rig {
	_, err := rawDatabase(t, address).Exec(either("SET sql_mode = ''; ", "") + translate(address, schema))
	noError(t, err)
	shop := parseShop(t, "time_zone: America/New_York\n"+file)
	return newRig(t, address, append([]tweak{func(c *sqlstore.Config) { c.Shops = []*mapping.File{shop} }}, tweaks...)...)
}

func parseShop(t *testing.T, text string) *mapping.File {
	file, err := databases.Mapping(either("mysql://", "postgres://")).Parse("shop.yaml", []byte(text))
	noError(t, err)
	return file
}

func (r *rig) waiting() (all []broker.Timer, err error) {
	err = r.Shards()[0].EachWaiting(r.t.Context(), r.Now().Add(time.Minute), func(_ context.Context, timers []broker.Timer) error {
		all = append(all, timers...)
		return nil
	})
	return all, err
}

func (r *rig) sweep() error {
	ctx := r.t.Context()
	if _, err := r.Shards()[0].Discover(ctx, sqlstore.Window{}); err != nil {
		return err
	}
	timers, err := r.waiting()
	for part := range slices.Chunk(timers, 4) {
		err = errors.Join(err, r.closeOrders(ctx, lists.Map(part, func(timer broker.Timer) sqlstore.CloseRequest { return timerFor(timer.Key) })))
	}
	return err
}

func TestOrdersEndOnceWhileTheShopPaysAndCancels(t *testing.T) {
	t.Parallel()
	for name, shape := range map[string]struct {
		schema, file string
		insert       string // order %[1]d
		pay, cancel  string // guarded; they end order %[1]d, or in place of paying keep it from closing
		release      string // what the shop does after a cancel of its own
		returned     string // counts the orders whose goods came back
	}{
		"flash sale, guarded by status": {
			schema: `CREATE TABLE orders (id BIGINT PRIMARY KEY, goods_id INT, status TINYINT, expire_time DATETIME);
				CREATE TABLE goods (id INT PRIMARY KEY, seckill_stock INT); INSERT INTO goods VALUES (1, 0)`,
			file: `orders: {table: orders, key: id, expires_at: expire_time, status: {column: status, unpaid: [0], paid: [1], cancelled: 2, closed: 3}}
lines: {sku: goods_id}
stock: {table: goods, key: id, release: {seckill_stock: add}}`,
			insert: "INSERT INTO orders VALUES (9007199254740992 + %d, 1, 0, '2024-11-03 01:30:00')",
			pay:    "UPDATE orders SET status = 1 WHERE id = 9007199254740992 + %d AND status = 0", cancel: "UPDATE orders SET status = 2 WHERE id = 9007199254740992 + %d AND status = 0",
			release: "UPDATE goods SET seckill_stock = seckill_stock + 1", returned: "SELECT seckill_stock FROM goods",
		},
		"locked stock, guarded by update time": {
			schema: `CREATE TABLE orders (id VARCHAR(9) PRIMARY KEY, sku_id INT, quantity INT, status VARCHAR(9), created_at TIMESTAMP NULL, closed_at DATETIME, touched DATETIME);
				CREATE TABLE stock (id INT PRIMARY KEY, locked INT UNSIGNED); INSERT INTO stock VALUES (1, 60)`,
			file: `orders: {table: orders, key: id, created_at: created_at, closed_at: closed_at, updated_at: touched, status: {column: status, unpaid: [UNPAID], closed: CLOSED}}
lines: {sku: sku_id, quantity: quantity}
stock: {table: stock, key: id, release: {locked: subtract}}`,
			insert: "INSERT INTO orders VALUES ('%d', 1, 2, 'UNPAID', '2024-01-01', NULL, '2099-01-01')",
			pay: either("UPDATE orders o, stock s SET o.status = 'PAID', s.locked = s.locked - 2 WHERE o.id = '%d' AND o.touched = '2099-01-01'",
				"WITH o AS (UPDATE orders SET status = 'PAID' WHERE id = '%d' AND touched = '2099-01-01' RETURNING 1) UPDATE stock SET locked = locked - 2 FROM o"),
			cancel:  "UPDATE orders SET status = 'CLOSED' WHERE id = '%d' AND touched = '2099-01-01'",
			release: "UPDATE stock SET locked = locked - 2", returned: "SELECT 30 - ROUND(locked / 2) - (SELECT COUNT(*) FROM orders WHERE status = 'PAID') FROM stock",
		},
		"lines, coupons and one buyer's points": {
			schema: "CREATE TABLE `order` (id BINARY(16) PRIMARY KEY, sn VARCHAR(9), `key` INT, state ENUM('new','waiting','paid','off'), made BIGINT);" +
				`CREATE TABLE line (order_id BINARY(16), sku INT); CREATE TABLE sku (id INT PRIMARY KEY, sale INT); INSERT INTO sku VALUES (1, 0);
				CREATE TABLE buyer (id INT PRIMARY KEY, points INT); INSERT INTO buyer VALUES (7, 0);
				CREATE TABLE coupon (order_id BINARY(16) PRIMARY KEY, used BOOL)`,
			file: `orders: {table: order, key: id, number: sn, created_at: made, status: {column: state, unpaid: [new, waiting], closed: "off"}}
lines: {table: line, order: order_id, sku: sku}
stock: {table: sku, key: id, release: {sale: add}}
on_close: ["UPDATE buyer SET points = points + 1 WHERE id = :order.key", "UPDATE coupon SET used = 0 WHERE order_id = :key"]`,
			insert: "INSERT INTO `order` VALUES (UNHEX(LPAD(%[1]d, 32, 'f')), 'N%[1]d', 7, 1 + %[1]d MOD 2, 1700000000); INSERT INTO line VALUES (UNHEX(LPAD(%[1]d, 32, 'f')), 1);" +
				"INSERT INTO coupon VALUES (UNHEX(LPAD(%[1]d, 32, 'f')), 1)",
			pay: "UPDATE `order` SET state = 'paid' WHERE id = UNHEX(LPAD(%d, 32, 'f')) AND state < 3", cancel: "UPDATE `order` SET state = 'off' WHERE id = UNHEX(LPAD(%d, 32, 'f')) AND state < 3",
			release: "UPDATE buyer SET points = points + 1; UPDATE sku SET sale = sale + 1", returned: "SELECT IF(points = sale AND (SELECT SUM(NOT used) FROM coupon) = (SELECT COUNT(*) FROM lapse_close_log), sale, -1) FROM buyer, sku",
		},
		"bookings, guarded by version": {
			schema: "CREATE TABLE bookings (id INT PRIMARY KEY, state INT, until_ms BIGINT, version INT)",
			file:   "orders: {table: bookings, key: id, expires_at: until_ms, version: version, status: {column: state, unpaid: [-1], closed: 0}}",
			insert: "INSERT INTO bookings VALUES (%d, -1, 1700000000000, 5)",
			pay:    "UPDATE bookings SET state = 1, version = 6 WHERE id = %d AND version = 5", cancel: "UPDATE bookings SET state = 0, version = 6 WHERE id = %d AND version = 5",
			release: "SELECT 0", returned: "SELECT COUNT(*) FROM bookings WHERE state = 0",
		},
		"a timeout in a settings row, which an admin raises for one store": {
			schema: `CREATE TABLE o (id INT PRIMARY KEY, state INT, made DATETIME); CREATE TABLE setting (store INT PRIMARY KEY, minutes ` + either("VARCHAR(9))", "INT)"),
			file:   `orders: {table: o, key: id, created_at: made, status: {column: state, unpaid: [0], closed: 2}, timeout: "SELECT minutes * 60 FROM setting WHERE store = :key"}`,
			insert: "INSERT INTO o VALUES (%[1]d, 0, '2024-01-01'); INSERT INTO setting VALUES (%[1]d, '30')",
			pay: either("UPDATE o JOIN setting ON store = id SET minutes = '9999999' WHERE id = %d AND state = 0",
				"UPDATE setting SET minutes = 9999999 WHERE store = (SELECT id FROM o WHERE id = %d AND state = 0 FOR UPDATE)"),
			cancel:  "UPDATE o SET state = 2 WHERE id = %d AND state = 0",
			release: "SELECT 0", returned: "SELECT COUNT(*) FROM o JOIN setting ON store = id WHERE state = 2 AND minutes = '30'",
		},
		"holds in another table": {
			schema: `CREATE TABLE o (id INT PRIMARY KEY, state INT, made DATETIME); CREATE TABLE hold (id INT PRIMARY KEY)`,
			file:   `orders: {table: o, key: id, created_at: made, status: {column: state, unpaid: [0], closed: 2}, where: "NOT EXISTS (SELECT 1 FROM hold WHERE hold.id = o.id)"}`,
			insert: "INSERT INTO o VALUES (%d, 0, '2024-01-01')",
			pay:    "INSERT INTO hold SELECT id FROM o WHERE id = %d AND state = 0 FOR UPDATE", cancel: "UPDATE o SET state = 2 WHERE id = %d AND state = 0",
			release: "SELECT 0", returned: "SELECT COUNT(*) FROM o WHERE state = 2 AND id NOT IN (SELECT id FROM hold)",
		},
		"state in flags": {
			schema: `CREATE TABLE o (id INT PRIMARY KEY, gone BOOL DEFAULT FALSE, paid BOOL DEFAULT FALSE, cause INT, token CHAR(1) DEFAULT 't', made DATETIME)`,
			file:   `orders: {table: o, key: id, created_at: made, status: {column: gone, unpaid: [0], closed: 1}, paid_when: paid, set: {cause: 10, token: null}}`,
			insert: "INSERT INTO o (id, made) VALUES (%d, '2024-01-01')",
			pay:    "UPDATE o SET paid = TRUE WHERE id = %d AND NOT gone", cancel: "UPDATE o SET gone = TRUE, cause = 10, token = NULL WHERE id = %d AND NOT gone",
			release: "SELECT 0", returned: "SELECT COUNT(*) FROM o WHERE gone AND NOT paid AND cause = 10 AND token IS NULL",
		},
		"time that runs from the last update": {
			schema: `CREATE TABLE o (id INT PRIMARY KEY, state INT, edits INT, touched TIMESTAMP NULL ON UPDATE CURRENT_TIMESTAMP)`,
			file:   `orders: {table: o, key: id, counts_from: touched, status: {column: state, unpaid: [0], closed: 2}}`,
			insert: "INSERT INTO o VALUES (%d, 0, 0, '2024-01-01')",
			pay:    "UPDATE o SET edits = 1 WHERE id = %d AND state = 0", cancel: "UPDATE o SET state = 2 WHERE id = %d AND state = 0",
			release: "SELECT 0", returned: "SELECT COUNT(*) FROM o WHERE state = 2 AND edits = 0",
		},
		"several counters, by weight, with lines linked by number": {
			schema: depotSchema + "UPDATE shelf SET reserved = 45 WHERE depot = 'a,b'; UPDATE sku SET sold = 45 WHERE id = 1",
			file:   depotFile,
			insert: "INSERT INTO o (id, sn) VALUES (%[1]d, 'N%[1]d'); INSERT INTO line VALUES ('N%[1]d', 1, 10, 1.5), ('N%[1]d', 2, 0, 1)",
			pay: either("UPDATE o, shelf SET state = 1, reserved = reserved - 1.5 WHERE id = %d AND state = 0 AND shelf.depot = 'a,b' AND sku = 1",
				"WITH o AS (UPDATE o SET state = 1 WHERE id = %d AND state = 0 RETURNING 1) UPDATE shelf SET reserved = reserved - 1.5 FROM o WHERE depot = 'a,b' AND sku = 1"),
			cancel: "UPDATE o SET state = 2 WHERE id = %d AND state = 0",
			release: `BEGIN; UPDATE sku SET on_sale = on_sale + 1.5, sold = sold - 1.5 WHERE id = 1; UPDATE product SET total = total + 1.5;
				UPDATE shelf SET reserved = reserved - 1.5 WHERE depot = 'a,b' AND sku = 1; COMMIT`,
			returned: "SELECT ROUND(on_sale / 1.5) FROM sku, product WHERE sku.id = 1 AND total = on_sale AND sold = 45 - on_sale AND (SELECT on_sale FROM sku WHERE id = 2) = -1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if strings.Contains(shape.schema, "BINARY") || strings.Contains(shape.schema, "ON UPDATE") {
				onlyOnMySQL(t)
			}
			const n = 30
			r := shopRig(t, shape.schema, shape.file)
			for i := range n {
				r.exec(fmt.Sprintf(shape.insert, i))
			}
			_, err := r.Shards()[0].Discover(t.Context(), sqlstore.Window{})
			noError(t, err)
			var lapse errgroup.Group
			lapse.Go(r.sweep)
			lapse.Go(r.sweep)
			var ended [2]int // paid, cancelled
			for i := n - 1; i >= 6; i-- {
				result, err := r.db.Exec(fmt.Sprintf([]string{shape.pay, shape.cancel}[i%2], i))
				noError(t, err)
				if changed, _ := result.RowsAffected(); changed > 0 {
					if ended[i%2]++; i%2 == 1 {
						r.exec(shape.release)
					}
				}
			}
			noError(t, errors.Join(lapse.Wait(), r.sweep()))
			same(t, "closed by lapse", len(r.feed()), n-ended[0]-ended[1])
			r.wantSQL(shape.returned, strconv.Itoa(n-ended[0]))
		})
	}
}

const (
	mallSchema = `CREATE TABLE orders (id INT PRIMARY KEY, sn VARCHAR(9), state INT DEFAULT 0, made DATETIME DEFAULT '2024-06-01', deleted INT DEFAULT 0,
		total DECIMAL(9,2) DEFAULT 39.98, coupon INT, KEY (state, made));
		CREATE TABLE line (id INT, sku INT, qty INT, KEY (id)); CREATE TABLE sku (id INT PRIMARY KEY, locked INT UNSIGNED);
		CREATE TABLE coupon (id INT PRIMARY KEY, used INT UNSIGNED); CREATE TABLE trade (id INT, gateway VARCHAR(9), ref VARCHAR(9), KEY (id));`
	mallFile = `orders:
  {table: orders, key: id, number: sn, created_at: made, since: 2024-01-01T00:00:00Z, only_when: {deleted: 0},
   amount: {column: total, unit: major, currency: CNY}, status: {column: state, unpaid: [0], paid: [1], closed: 4}}
lines: {table: line, order: id, sku: sku, quantity: qty}
stock: {table: sku, key: id, release: {locked: subtract}}
attempts: SELECT gateway, ref AS payment_ref FROM trade WHERE id = :key
on_close: ["UPDATE coupon SET used = used - 1 WHERE id = :order.coupon"]
`
)

func TestOddRowsStopNoOtherOrder(t *testing.T) {
	r := shopRig(t, mallSchema+`INSERT INTO orders (id, sn, coupon) VALUES (1, 'odd', 1), (2, 'fails', 2), (3, 'twin', NULL), (4, 'twin', NULL), (12, 'TWIN', NULL);
		INSERT INTO orders (id, sn, made, deleted) VALUES (5, 'null', NULL, 0), (6, 'zero', '`+either("0000-00-00", "-infinity")+`', 0), (7, 'old', '2020-01-01', 0), (8, 'gone', '2024-06-01', 1);
		INSERT INTO coupon VALUES (1, 1), (2, 0); INSERT INTO sku VALUES (1, 1), (2, 3);
		INSERT INTO line VALUES (1, NULL, 1), (1, 99, 1), (1, 1, 5), (1, 2, 3)`, mallFile)
	r.broken = true
	var listed []string
	_, err := r.Overdue(t.Context(), r.Now(), func(o order.Order) error { listed = append(listed, o.Number); return nil })
	noError(t, err)
	same(t, "dry run", listed, []string{"odd", "fails", "twin", "twin", "TWIN"})
	r.wantSQL("SELECT COUNT(*) FROM lapse_pending", "0")
	r.close(timerFor("12abc"), lifecycle.Missing)

	noError(t, r.sweep())
	r.wantSQL("SELECT GROUP_CONCAT(id ORDER BY id) FROM orders WHERE state = 4", "1,12")
	r.wantSQL("SELECT SUM(locked) + (SELECT SUM(used) FROM coupon) FROM sku", "0")
	r.wantSQL("SELECT COUNT(*) FROM lapse_pending WHERE flagged", "2")
	same(t, "mismatches", counted(r.cfg.Metrics.Flow(r.Name()).StockMismatches), 3)
	same(t, "the hold names the statement", strings.Contains(r.closing("fails").Held, "on_close[0]"), true)

	r.exec("UPDATE orders SET state = 0 WHERE id = 12")
	r.close(timerFor("12"), lifecycle.LeftAlone)
	same(t, "findings", lists.Map(r.findings(), func(f audit.Finding) string { return string(f.Kind) + " " + f.Subject }),
		[]string{"changed TWIN", "unpaid_no_timer null", "unpaid_no_timer zero"})
}

func TestPaymentOfAShopsTradeKeepsTheOrderOpen(t *testing.T) {
	t.Parallel()
	for state, onPaid := range []string{"", `on_paid: ["UPDATE orders SET state = 1 WHERE id = :key AND total * 100 = :amount"]`} {
		t.Run("state "+strconv.Itoa(state), func(t *testing.T) {
			r := shopRig(t, mallSchema+"INSERT INTO orders (id, sn) VALUES (1, 'A'); INSERT INTO trade VALUES (1, 'stripe', 'pi')", mallFile+onPaid)
			noError(t, r.sweep())
			claim := r.claim("stripe")
			same(t, "attempts", claim.Attempts, []order.Attempt{{Gateway: "stripe", Ref: "pi", Recorded: true}})
			r.pay(confirmedBy("stripe", order.Payment{ID: "pi", Amount: new(int64(3998))}), order.OutcomePaid)
			r.close(cleared(claim), lifecycle.AlreadyPaid)
			r.wantSQL("SELECT state FROM orders", strconv.Itoa(state))
			r.wantEvents("order.paid A")
		})
	}
}

// LAPSE_TEST_ROWS raises the number of finished orders.
func TestPassesReadOnlyUnpaidRows(t *testing.T) {
	onlyOnMySQL(t)
	const unpaid = 50
	rows, err := strconv.Atoi(cmp.Or(os.Getenv("LAPSE_TEST_ROWS"), "20000"))
	noError(t, err)
	r := shopRig(t, mallSchema+"INSERT INTO sku VALUES (1, 50); INSERT INTO orders (id, sn, state) VALUES (1, 1, 1); CREATE INDEX sn ON orders (sn)", mallFile)
	for have := 1; have < rows+unpaid; have *= 2 {
		r.exec(fmt.Sprintf("INSERT INTO orders (id, sn, state) SELECT id + %[1]d, id + %[1]d, 1 FROM orders WHERE id + %[1]d <= %d", have, rows+unpaid))
	}
	r.exec(fmt.Sprintf("UPDATE orders SET state = 0 WHERE id > %d; INSERT INTO line SELECT id, 1, 1 FROM orders; ANALYZE TABLE orders, line", rows))
	measure := func(pass string, run func() (int, error)) {
		before, counting := r.rowsRead()
		found, err := run()
		noError(t, err)
		same(t, pass, found, unpaid)
		if !counting {
			t.Logf("performance_schema is off, so the reads of %s are not counted", pass)
			return
		}
		after, _ := r.rowsRead()
		read := after - before
		t.Logf("%s read %d rows, with %d unpaid orders and %d finished", pass, read, unpaid, rows)
		same(t, pass+" read few rows", unpaid <= read && read <= 10*unpaid, true)
	}
	ctx := t.Context()
	measure("Discover", func() (int, error) { return r.Shards()[0].Discover(ctx, sqlstore.Window{}) })
	measure("EachWaiting", func() (int, error) {
		timers, err := r.waiting()
		return len(timers), err
	})
	measure("RecordSweep", func() (int, error) { return unpaid, r.RecordSweep(ctx, sqlstore.Sweep{Full: true}) })
	measure("Summary", func() (int, error) { sum, err := r.summary(ctx); return int(sum.Unpaid), err })
}
