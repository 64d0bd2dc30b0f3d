package mapping

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func readFile(t testing.TB, name string) string {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// edited returns the sample mapping with each old text replaced by the new one
// after it.
func edited(t testing.TB, edits ...string) []byte {
	t.Helper()
	text := readFile(t, "shop.yaml")
	for i := 0; i < len(edits); i += 2 {
		if !strings.Contains(text, edits[i]) {
			t.Fatalf("the sample has no %q", edits[i])
		}
		text = strings.Replace(text, edits[i], edits[i+1], 1)
	}
	return []byte(text)
}

// mistake is one edit of the sample, and the one error that it must cause.
type mistake struct {
	old, new string
	line     int
	key      string
	part     string
}

func (m mistake) check(t *testing.T, err error) {
	t.Helper()
	found := Mistakes(err)
	if len(found) != 1 || found[0].File != "shop.yaml" || found[0].Line != m.line || found[0].Key != m.key || !strings.Contains(err.Error(), m.part) {
		t.Errorf("%s: got %v\nwant line %d, key %q and %q", m.new, err, m.line, m.key, m.part)
	}
}

const (
	couponSQL   = "UPDATE shop_coupon SET used = 0 WHERE id = :order.coupon_id"
	attemptsSQL = "SELECT gateway, ref AS payment_ref FROM shop_payment WHERE order_id = :key"
)

var fileMistakes = []mistake{
	{"since:", "timeout: 30m\n  since:", 21, "orders.timeout_by", "no effect"},
	{"since:", "where: 1) OR (1\n  since:", 17, "orders.where", "closes nothing"},
	{"since:", "where: state = :amount\n  since:", 17, "orders.where", "not a parameter"},
	{"since:", "set: {hidden: {closed: 1}}\n  since:", 17, "orders.set.hidden.cancelled", "is required"},
	{"shop_sku\n  key: id", "shop_sku\n  key: [id, code]\n  sku: sku_id", 30, "stock.sku", "as many columns"},
	{"on_paid: []", "order_of_trade: SELECT order_id FROM shop_payment", 34, "order_of_trade", "no :payment_ref"},
	{"time_zone: Asia/Shanghai", "", 2, "time_zone", "is required"},
	{"time_zone:", "timezone:", 1, "timezone", `the nearest is "time_zone"`},
	{"Asia/Shanghai", "Beijing", 1, "time_zone", "not a time zone"},
	{"Asia/Shanghai", "Local", 1, "time_zone", "not a time zone"},
	{"Asia/Shanghai", "+25:00", 1, "time_zone", "not a time zone"},
	{"Asia/Shanghai", FillIn, 1, "time_zone", "is still FILL_IN"},
	{"  key: id", "\tkey: id", 4, "", "not tabs"},
	{"  key: id", "\u00a0 key: id", 4, "", "no-break"},
	{"  key: id", "  key: id # \xb6\xa9", 4, "", "not UTF-8"},
	{"key: id", "key: id: 1", 4, "", "not valid YAML"},
	{"orders:", "orders:\u00a0", 2, "", "no-break"},
	{"time_zone", "```yaml\ntime_zone", 1, "", "not valid YAML"},
	{"SELECT ", "SELECT\u00a0", 31, "attempts", "no-break"},
	{"key: id", "key: [id]", 4, "orders.key", "single value"},
	{"number: order_sn", "key: order_sn", 5, "orders.key", "first is on line 4"},
	{"number: order_sn", "number:", 5, "orders.number", "no value"},
	{"[0]", "[]", 8, "orders.status.unpaid", "empty"},
	{"[0]", "[0, null]", 8, "orders.status.unpaid[1]", "null"},
	{"[0]", "[FILL_IN]", 8, "orders.status.unpaid[0]", "is still FILL_IN"},
	{"cancelled:", "canceled:", 10, "orders.status.canceled", `"cancelled"`},
	{"created_at: create_time", "", 2, "orders.created_at", "expires_at"},
	{"created_at: create_time", "expires_at: create_time", 20, "orders.timeout_by", "no effect"},
	{"create_time", "{column: c, unit: millis}", 12, "orders.created_at.unit", `nearest is "milliseconds"`},
	{"2026-01-01T00:00:00Z", "01/02/2026", 17, "orders.since", "RFC 3339"},
	{"{deleted: 0}", "{deleted: []}", 18, "orders.only_when.deleted", "empty"},
	{"{deleted: 0}", "deleted = 0", 18, "orders.only_when", "mapping"},
	{"since:", "where: ! cod\n  since:", 17, "orders.where", "write NOT"},
	{"timeout_by: {column: kind, values: {1: 5m}}", "timeout: 30 minutes", 20, "orders.timeout", "not a duration"},
	{"timeout_by: {column: kind, values: {1: 5m}}", "timeout: -5m", 20, "orders.timeout", "not a duration"},
	{"unit: major, ", "", 19, "orders.amount.unit", "required"},
	{", currency: CNY", "", 19, "orders.amount.currency", "required"},
	{"CNY", "yuan", 19, "orders.amount.currency", "three-letter"},
	{"5m", "300", 20, "orders.timeout_by.values.1", "write 300s"},
	{"5m", "5min", 20, "orders.timeout_by.values.1", "not a duration"},
	{"5m", "91d", 20, "orders.timeout_by.values.1", "90 days"},
	{"  order: order_id", "", 22, "lines.order", "required"},
	{"subtract", "substract", 30, "stock.release.locked", `nearest is "subtract"`},
	{attemptsSQL, "DELETE FROM p WHERE id = :key", 31, "attempts", "SELECT"},
	{attemptsSQL, "SELECT gateway FROM p", 31, "attempts", "every order"},
	{attemptsSQL, "SELECT :key INTO @a", 31, "attempts", "INTO"},
	{couponSQL, "COMMIT", 33, "on_close[0]", "transaction"},
	{couponSQL, "CALL undo(:key)", 33, "on_close[0]", "transaction"},
	{couponSQL, "/* UPDATE */ TRUNCATE t", 33, "on_close[0]", "transaction"},
	{couponSQL, "WITH a AS (SELECT 1) SELECT 2", 33, "on_close[0]", "transaction"},
	{couponSQL, "DELETE FROM t; COMMIT", 33, "on_close[0]", "more than one"},
	{couponSQL, "DELETE FROM t /*! WHERE 1 */", 33, "on_close[0]", "comment"},
	{couponSQL, "DELETE FROM t WHERE a = 'no #1'", 33, "on_close[0]", "never closed"},
	{":order.coupon_id", "?", 33, "on_close[0]", "has a ?"},
	{":order.coupon_id", ":kye", 33, "on_close[0]", `nearest is ":key"`},
	{":order.coupon_id", ":amount", 33, "on_close[0]", "not a parameter here"},
	{":order.coupon_id", "0 OR id IN (:keys) limit 1", 33, "on_close[0]", "leave orders out"},
	{":order.coupon_id", "0 OR id NOT IN (:keys)", 33, "on_close[0]", "has NOT IN (:keys)"},
	{":order.coupon_id", ":keys", 33, "on_close[0]", "write it as IN (:keys)"},
	{":order.coupon_id", "0 OR id IN (:keys, 1)", 33, "on_close[0]", "write it as IN (:keys)"},
	{":order.coupon_id", ":order.coupon_id AND id IN (:keys)", 33, "on_close[0]", ":order.coupon_id belongs to just one"},
	{"discover: true", "discover: maybe", 35, "discover", "true or false"},
	{"discover: true", "---\ndiscover: true", 35, "", "second YAML document"},
}

func TestMistakeInTheFileIsPlacedAndExplained(t *testing.T) {
	for _, m := range fileMistakes {
		_, err := MySQL.Parse("shop.yaml", edited(t, m.old, m.new))
		m.check(t, err)
	}
}

func TestAllMistakesAreReportedInOrder(t *testing.T) {
	_, err := MySQL.Parse("shop.yaml", edited(t, "quantity:", "quantty:", "user:", "usr:"))
	want := `shop.yaml:16: orders.usr: is not a known key; the nearest is "user"` + "\n" +
		`shop.yaml:26: lines.quantty: is not a known key; the nearest is "quantity"`
	if first, ok := errors.AsType[*Error](err); !ok || first.Nearest != "user" || err.Error() != want {
		t.Errorf("got %v", err)
	}
}

func TestUnusableFileIsAMistake(t *testing.T) {
	_, err := MySQL.Load("testdata/absent.yaml")
	if len(Mistakes(err)) != 1 || !strings.HasPrefix(err.Error(), "testdata/absent.yaml: cannot be read") {
		t.Errorf("got %v", err)
	}
	_, err = MySQL.Parse("shop.yaml", []byte("# nothing\n"))
	mistake{line: 1, part: "empty"}.check(t, err)
	_, err = MySQL.Parse("shop.yaml", make([]byte, maxFileBytes+1))
	mistake{part: "1 MiB"}.check(t, err)
}

func TestFileSavedOnWindowsReadsTheSame(t *testing.T) {
	want, err := MySQL.Load("testdata/shop.yaml")
	if err != nil {
		t.Fatal(err)
	}
	crlf := strings.ReplaceAll(readFile(t, "shop.yaml"), "\n", "\r\n")
	saved := []string{crlf, "\uFEFF" + crlf}
	for _, endian := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		for _, bom := range []unicode.BOMPolicy{unicode.UseBOM, unicode.IgnoreBOM} {
			text, _ := unicode.UTF16(endian, bom).NewEncoder().String(crlf)
			saved = append(saved, text)
		}
	}
	for i, text := range saved {
		got, err := MySQL.Parse(want.name, []byte(text))
		if err != nil {
			t.Fatalf("form %d: %v", i, err)
		}
		got.checksum = want.checksum // which is of the bytes
		if !reflect.DeepEqual(got, want) {
			t.Errorf("form %d differs", i)
		}
	}
}

func TestSinceWithoutAZoneIsInTheFilesZone(t *testing.T) {
	for zone, offset := range map[string]time.Duration{
		"utc": 0, "Asia/Shanghai": 8 * time.Hour, "+08:00": 8 * time.Hour, "-3:30": -210 * time.Minute,
	} {
		f, err := MySQL.Parse("", edited(t, "Asia/Shanghai", zone, "T00:00:00Z", ""))
		if err != nil {
			t.Fatal(err)
		}
		if want := newYear.Add(-offset); f.shards[0].orders.since != want {
			t.Errorf("%s: got %v, want %v", zone, f.shards[0].orders.since, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(edited(f))
	f.Add([]byte("orders: &a {status: *a, only_when: {*a : [*a]}}\non_close: ['update `', ':order.']"))
	for _, m := range fileMistakes {
		f.Add(edited(f, m.old, m.new))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := MySQL.Parse("shop.yaml", data)
		if err != nil {
			if len(Mistakes(err)) == 0 {
				t.Errorf("not a mistake: %v", err)
			}
			return
		}
		o := file.shards[0].orders
		if !o.table.given() || !o.key.given() || !o.status.column.given() || !o.status.closed.given() || len(o.status.unpaid) == 0 ||
			!o.createdAt.column.given() && !o.expiresAt.column.given() || file.shards[0].stock != nil && file.shards[0].lines == nil {
			t.Errorf("accepted without something that is required: %+v", o)
		}
	})
}
