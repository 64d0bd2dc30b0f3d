package mapping

import (
	"database/sql/driver"
	"math"
	"reflect"
	"testing"
)

func TestTextIsBoundAsTheColumnsOwnType(t *testing.T) {
	for _, c := range []struct {
		column Column
		text   string
		want   driver.Value // nil if no row could match
	}{
		{Column{Kind: Integer}, "-9007199254740993", int64(-9007199254740993)},
		{Column{Kind: Integer}, "0", int64(0)},
		{Column{Kind: Integer}, "18446744073709551615", uint64(math.MaxUint64)},
		{Column{Kind: Integer}, "18446744073709551616", nil},
		{Column{Kind: Integer}, "018446744073709551615", nil},
		{Column{Kind: Integer}, "12abc", nil},
		{Column{Kind: Integer}, "012", nil},
		{Column{Kind: Integer}, "+12", nil},
		{Column{Kind: Integer}, "", nil},
		{Column{Kind: Integer, zerofill: true}, "00012", int64(12)},
		{Column{Kind: Integer, zerofill: true}, "000", int64(0)},
		{Column{Kind: Text}, "012", "012"},
		{Column{Kind: Binary}, "00-fF", []byte{0, 255}},
		{Column{Kind: Binary}, "xyz", nil},
	} {
		if got, ok := c.column.Arg(c.text); ok != (c.want != nil) || ok && !reflect.DeepEqual(got, c.want) {
			t.Errorf("%q: got %#v, %t", c.text, got, ok)
		}
	}
}

func TestBytesSurviveBeingText(t *testing.T) {
	column := Column{Kind: Binary}
	for raw, want := range map[string]string{"0123456789abcdef": "30313233-3435-3637-3839-616263646566", "\x00\xff": "00ff"} {
		text := column.Text(raw)
		if back, _ := column.Arg(text); text != want || !reflect.DeepEqual(back, []byte(raw)) {
			t.Errorf("%q became %q, then %q", raw, text, back)
		}
	}
}

func TestNamesAreQuoted(t *testing.T) {
	if got := Table("a`; b").SQL(); got != "`a``; b`" {
		t.Errorf("got %s", got)
	}
}
