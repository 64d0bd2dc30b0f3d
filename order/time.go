package order

import (
	"fmt"
	"time"
)

// Time is an instant in Unix milliseconds, the form in which lapse stores and
// compares every time. Zero means "not set". As text it is RFC 3339 in UTC.
type Time int64

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

// At converts t, dropping what is finer than a millisecond.
func At(t time.Time) Time {
	if t.IsZero() {
		return 0
	}
	return Time(t.UnixMilli())
}

// UTC converts t to the standard library's type.
func (t Time) UTC() time.Time { return time.UnixMilli(int64(t)).UTC() }

// Add returns t moved by d.
func (t Time) Add(d time.Duration) Time { return t + Time(d.Milliseconds()) }

// Sub returns how long after u t is.
func (t Time) Sub(u Time) time.Duration { return t.UTC().Sub(u.UTC()) }

func (t Time) String() string { return t.UTC().Format(timeLayout) }

// MarshalText writes RFC 3339 with milliseconds.
func (t Time) MarshalText() ([]byte, error) { return t.UTC().AppendFormat(nil, timeLayout), nil }

// UnmarshalText reads RFC 3339.
func (t *Time) UnmarshalText(text []byte) error {
	parsed, err := time.Parse(time.RFC3339Nano, string(text))
	if err != nil {
		return fmt.Errorf("%q is not an RFC 3339 time such as 2026-01-02T15:04:05Z", text)
	}
	*t = At(parsed)
	return nil
}
