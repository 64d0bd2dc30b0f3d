package order

import (
	"errors"
	"fmt"
)

// The kinds of error, for errors.Is. Any other error is a fault of lapse or of
// a server, and the call may be repeated.
var (
	ErrInvalid     = errors.New("invalid")     // a bad field
	ErrNotFound    = errors.New("not found")   // no such order, SKU, refund or policy
	ErrConflict    = errors.New("conflict")    // the present state forbids it
	ErrUnsupported = errors.New("unsupported") // it makes no sense on these tables or settings
	ErrBusy        = errors.New("busy")        // another transaction holds a row; try again
)

// Error is an error of a known kind, with a message meant for the caller.
type Error struct {
	Kind    error
	Field   string // the field at fault, such as "items[1].quantity", if there is one
	Message string
}

func (e *Error) Error() string {
	if e.Field == "" {
		return e.Message
	}
	return e.Field + ": " + e.Message
}

// Unwrap returns the kind.
func (e *Error) Unwrap() error { return e.Kind }

// Errorf returns an Error of the given kind.
func Errorf(kind error, format string, args ...any) error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

// Invalid returns an Error that names a bad field.
func Invalid(field, format string, args ...any) error {
	return &Error{Kind: ErrInvalid, Field: field, Message: fmt.Sprintf(format, args...)}
}
