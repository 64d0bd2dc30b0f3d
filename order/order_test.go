package order_test

import (
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/lapse/lapse/order"
)

func TestMoneyIsExactBothWays(t *testing.T) {
	for _, c := range []struct {
		text, currency string
		minor          int64
	}{
		{"39.98", "USD", 3998}, {"0.05", "cny", 5}, {"0.00", "", 0}, {"500", "jpy", 500},
		{"1.005", "KWD", 1005}, {"0.0001", "CLF", 1}, {"92233720368547758.07", "USD", math.MaxInt64},
	} {
		decimals := order.Decimals(c.currency)
		if got, err := order.ParseMoney(c.text, decimals); got != c.minor || err != nil {
			t.Errorf("ParseMoney(%q) = %d, %v", c.text, got, err)
		}
		if got := order.FormatMoney(c.minor, decimals); got != c.text {
			t.Errorf("FormatMoney(%d) = %q", c.minor, got)
		}
	}
	for _, text := range []string{"40", "40.0", "40.000000"} {
		if got, err := order.ParseMoney(text, 2); got != 4000 {
			t.Errorf("ParseMoney(%q) = %d, %v", text, got, err)
		}
	}
}

func TestMoneyIsNeverRoundedOrGuessed(t *testing.T) {
	for _, text := range []string{"", ".5", "1.005", "-1", "+1", "1,00", "1e2", "1.2.", " 1", "92233720368547758.08"} {
		if got, err := order.ParseMoney(text, 2); err == nil {
			t.Errorf("ParseMoney(%q) = %d", text, got)
		}
	}
}

func TestValidateNamesTheBadField(t *testing.T) {
	long := strings.Repeat("x", order.MaxNameBytes)
	item := order.Item{SKU: long, Quantity: order.MaxQuantity}
	for i, c := range []struct {
		value interface{ Validate() error }
		field string
	}{
		{order.Request{Number: long, Items: []order.Item{item}, Timeout: order.MaxTimeout, Currency: "USD"}, ""},
		{order.Request{}, "order_no"},
		{order.Request{Number: long + "x"}, "order_no"},
		{order.Request{Number: "\xff"}, "order_no"},
		{order.Request{Number: "A", UserID: "a\x00"}, "user_id"},
		{order.Request{Number: "A", Items: make([]order.Item, order.MaxItems+1)}, "items"},
		{order.Request{Number: "A", Items: []order.Item{item, {Quantity: 1}}}, "items[1].sku"},
		{order.Request{Number: "A", Items: []order.Item{{SKU: "S"}}}, "items[0].quantity"},
		{order.Request{Number: "A", Items: []order.Item{{SKU: "S", Quantity: order.MaxQuantity + 1}}}, "items[0].quantity"},
		{order.Request{Number: "A", Amount: new(int64(-1))}, "amount"},
		{order.Request{Number: "A", Currency: "U$D"}, "currency"},
		{order.Request{Number: "A", Timeout: order.MinTimeout - 1}, "timeout"},
		{order.Request{Number: "A", Timeout: order.MaxTimeout + 1}, "timeout"},
		{order.Request{Number: "A", Timeout: time.Hour, ExpiresAt: 1}, "expires_at"},
		{order.Attempt{Gateway: "http"}, ""},
		{order.Attempt{}, "gateway"},
		{order.Attempt{Gateway: "http", Ref: strings.Repeat(long, 4)}, "payment_ref"},
		{order.Payment{ID: "p"}, ""},
		{order.Payment{}, "payment_id"},
		{order.Payment{ID: "p", Currency: "usd"}, "currency"},
		{order.Policy{Name: "p", Timeout: time.Hour, SaleTimeout: time.Minute, SaleFrom: 1, SaleUntil: 2}, ""},
		{order.Policy{Timeout: time.Hour}, "name"},
		{order.Policy{Name: "p"}, "timeout"},
		{order.Policy{Name: "p", Timeout: time.Hour, Grace: -1}, "grace"},
		{order.Policy{Name: "p", Timeout: time.Hour, SaleUntil: 2}, "sale_timeout"},
		{order.Policy{Name: "p", Timeout: time.Hour, SaleTimeout: time.Minute, SaleFrom: 2, SaleUntil: 2}, "sale_until"},
	} {
		err := c.value.Validate()
		if c.field == "" && err == nil {
			continue
		}
		if bad, ok := errors.AsType[*order.Error](err); !ok || bad.Field != c.field || !errors.Is(err, order.ErrInvalid) {
			t.Errorf("case %d: got %v, want field %q", i, err, c.field)
		}
	}
}

func TestSaleTimeoutHoldsFromItsStartUntilItsEnd(t *testing.T) {
	policy := order.Policy{Timeout: time.Minute, Grace: time.Hour, SaleTimeout: time.Second, SaleFrom: 100, SaleUntil: 200}
	for created, want := range map[order.Time]order.Time{99: 60099, 100: 1100, 199: 1199, 200: 60200} {
		if got := policy.Deadline(created); got != want {
			t.Errorf("created at %d: deadline %d, want %d", created, got, want)
		}
	}
}

func TestTimeIsWrittenInUTCWithMilliseconds(t *testing.T) {
	var at order.Time
	if err := at.UnmarshalText([]byte("2026-01-01T08:00:00.5+08:00")); err != nil {
		t.Fatal(err)
	}
	if text, _ := at.MarshalText(); string(text) != "2026-01-01T00:00:00.500Z" {
		t.Errorf("got %s", text)
	}
	if at.UnmarshalText([]byte("2026-01-01T08:00:00")) == nil {
		t.Error("a time without a zone was accepted")
	}
	if got := order.At(time.Time{}); got != 0 {
		t.Errorf("the zero time became %d", got)
	}
}
