package api

import (
	"bytes"
	"cmp"
	"errors"
	"reflect"
	"strings"
	"time"
	"unicode"

	"github.com/danielgtaylor/huma/v2"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/lapse/lapse/internal/spell"
	"github.com/lapse/lapse/internal/wire"
	"github.com/lapse/lapse/order"
)

// identifier is an order number, a SKU or the like, in a request's schema.
type identifier string

func (identifier) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{{Type: huma.TypeString}, {Type: huma.TypeInteger}}}
}

// instant is a time as a request may write it.
type instant order.Time

func (instant) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{
		{Type: huma.TypeString, Format: "date-time"},
		{Type: huma.TypeNumber, Description: "Unix seconds or milliseconds."},
	}}
}

func (i *instant) UnmarshalJSON(value []byte) error {
	t, err := scalar(value, wire.ParseTime)
	*i = instant(t)
	return err
}

// duration is a length of time as a request may write it.
type duration time.Duration

func (duration) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{OneOf: []*huma.Schema{
		{Type: huma.TypeString, Description: "Such as 90s, 15m or 1h30m."},
		{Type: huma.TypeNumber, Description: "Seconds."},
	}}
}

func (d *duration) UnmarshalJSON(value []byte) error {
	parsed, err := scalar(value, wire.ParseDuration)
	*d = duration(parsed)
	return err
}

// scalar reads a string or a number through parse. null is the zero value.
func scalar[T any](value jsontext.Value, parse func(string) (T, error)) (parsed T, err error) {
	switch value.Kind() {
	case 'n':
		return parsed, nil
	case '"':
		value, _ = jsontext.AppendUnquote(nil, value) // the decoder has checked it
	case '0':
	default:
		return parsed, errors.New("must be a string or a number")
	}
	return parse(string(value))
}

// reason is why an operator did something.
type reason string

const maxReasonBytes = 500

func (reason) Schema(huma.Registry) *huma.Schema {
	return &huma.Schema{Type: huma.TypeString, MaxLength: new(maxReasonBytes), Description: "Why; it is recorded with the action."}
}

func (r *reason) UnmarshalText(text []byte) error {
	switch {
	case len(text) > maxReasonBytes:
		return errors.New("is over the limit of 500 bytes")
	case bytes.ContainsFunc(text, unicode.IsControl):
		return errors.New("contains a control character")
	}
	*r = reason(bytes.TrimSpace(text))
	return nil
}

type reasonRequest struct {
	Reason reason `json:"reason,omitempty"`
}

// decode reads a body that only HTTP has, as strictly as package wire reads those
// that events have too. No body at all is an empty object.
func decode[T any](body []byte) (request T, err error) {
	if body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF"))); len(body) == 0 {
		return request, nil
	}
	if body[0] != '{' {
		return request, order.Invalid("body", "must be a JSON object")
	}
	if err = json.Unmarshal(body, &request, json.RejectUnknownMembers(true)); err == nil {
		return request, nil
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return request, order.Invalid("body", "is not valid JSON at byte %d: %v", syntax.ByteOffset, syntax.Err)
	}
	bad, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return request, order.Invalid("body", "is not valid JSON")
	}
	field := "body"
	for token := range bad.JSONPointer.Tokens() {
		field = strings.ToValidUTF8(token[:min(len(token), order.MaxNameBytes)], "")
		break
	}
	if errors.Is(err, json.ErrUnknownName) {
		return request, order.Invalid(field, "is not a known field; the nearest is %s", spell.Nearest(field, fieldNames[T]()))
	}
	return request, order.Invalid(field, "%v", cmp.Or(bad.Err, wrongType(bad.GoType)))
}

func wrongType(want reflect.Type) error {
	switch {
	case want != nil && want.Kind() == reflect.Bool:
		return errors.New("must be true or false")
	case want != nil && want.Kind() == reflect.Slice:
		return errors.New("must be a list")
	}
	return errors.New("must be a string")
}

func fieldNames[T any]() (names []string) {
	for field := range reflect.TypeFor[T]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name)
	}
	return names
}
