package redis

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf8"

	"github.com/lapse/lapse/broker"
	"github.com/lapse/lapse/internal/intake"
	"github.com/lapse/lapse/order"
)

const (
	kindField = "type"
	// bodyField holds a whole event, for shops that have it as JSON already.
	bodyField = "body"
)

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?$`)

// entry is an entry of a stream. go-redis's own type is a map, which loses the
// order of the fields and any that repeat.
type entry struct {
	id     string
	fields []string // name, value, name, value...
}

func entriesOf(reply any) []entry {
	var entries []entry
	for _, item := range list(reply) {
		if parts := list(item); len(parts) == 2 {
			entries = append(entries, entry{id: text(parts[0]), fields: texts(parts[1])})
		}
	}
	return entries
}

// valueOf looks a name up in a list of names and values.
func valueOf(fields []string, name string) string {
	for i := 0; i+1 < len(fields); i += 2 {
		if fields[i] == name {
			return fields[i+1]
		}
	}
	return ""
}

func (e entry) kind() string { return cmp.Or(valueOf(e.fields, kindField), broker.Created) }

// whole returns the body field, unless the entry is a flat event that happens
// to have a field of that name.
func (e entry) whole() (body string, ok bool) {
	body = valueOf(e.fields, bodyField)
	return body, body != "" && valueOf(e.fields, "order_no") == ""
}

// message turns the flat fields into the JSON of an incoming event. It refuses
// only what JSON cannot carry faithfully, and leaves the rest to the handler.
func (e entry) message() (intake.Message, error) {
	whole, isWhole := e.whole()
	size := len(whole)
	if !isWhole {
		for _, part := range e.fields {
			size += len(part)
		}
	}
	if size > order.MaxBodyBytes {
		return intake.Message{}, fmt.Errorf("the event is %d bytes long; the limit is %d", size, order.MaxBodyBytes)
	}
	if isWhole {
		return intake.Message{Kind: e.kind(), Body: []byte(whole)}, nil
	}
	body, seen := []byte{'{'}, map[string]bool{}
	for pair := range slices.Chunk(e.fields, 2) {
		name, value := pair[0], pair[1]
		switch {
		case !utf8.ValidString(name) || !utf8.ValidString(value):
			return intake.Message{}, fmt.Errorf("field %.64q is not valid UTF-8", name)
		case seen[name]:
			return intake.Message{}, fmt.Errorf("field %.64q is given twice", name)
		case name == "items" && value != "" && !json.Valid([]byte(value)):
			return intake.Message{}, order.Invalid(name, `must be JSON text, such as [{"sku":"TEE-M","quantity":2}]`)
		}
		seen[name] = true
		// A stream has no null, so clients write an empty value for one.
		if name != kindField && value != "" {
			body = appendField(body, name, value, isJSON(name, value))
		}
	}
	return intake.Message{Kind: e.kind(), Body: append(body, '}')}, nil
}

// isJSON goes by the field's name, so that an order number such as 007 or 1e5
// stays text.
func isJSON(name, value string) bool {
	switch name {
	case "items":
		return true
	case "amount", "timeout", "created_at", "expires_at", "payable_until":
		return jsonNumber.MatchString(value)
	}
	return false
}

// appendField adds a field to a JSON object that has been opened.
func appendField(object []byte, name, value string, raw bool) []byte {
	if len(object) > 1 {
		object = append(object, ',')
	}
	object = append(appendString(object, name), ':')
	if raw {
		return append(object, value...)
	}
	return appendString(object, value)
}

func appendString(to []byte, s string) []byte {
	quoted, _ := json.Marshal(s) // cannot fail on a string
	return append(to, quoted...)
}
