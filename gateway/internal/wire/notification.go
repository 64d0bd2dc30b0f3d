package wire

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/lapse/lapse/gateway"
	"github.com/lapse/lapse/order"
)

// Notified is the result of a verified notification that reports a payment.
func Notified(name string, payment order.Payment) (*order.Payment, error) {
	payment.Gateway, payment.Confirmed = name, true
	if err := payment.Validate(); err != nil {
		return nil, Refuse(err)
	}
	return &payment, nil
}

// Refuse marks a notification as not to be believed.
func Refuse(why error) error {
	return fmt.Errorf("%w: %s", gateway.ErrRefused, why.Error())
}

// ReplyStatus is the HTTP status for the outcome of a notification.
func ReplyStatus(err error) int {
	switch {
	case err == nil:
		return http.StatusOK
	case errors.Is(err, gateway.ErrRefused):
		return http.StatusBadRequest
	}
	return http.StatusServiceUnavailable
}

// ReplyText is what the sender may be told. A refusal gives its reason, which
// shows in the provider's delivery log; lapse's own faults stay private.
func ReplyText(err error) string {
	switch ReplyStatus(err) {
	case http.StatusOK:
		return "ok"
	case http.StatusBadRequest:
		return err.Error()
	}
	return "not recorded; send it again"
}

// Reply answers a provider that reads only the status.
func Reply(w http.ResponseWriter, err error) {
	http.Error(w, ReplyText(err), ReplyStatus(err))
}
