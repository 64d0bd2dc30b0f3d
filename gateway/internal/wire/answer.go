package wire

import (
	"context"
	"errors"

	"github.com/lapse/lapse/gateway"
	"github.com/lapse/lapse/order"
)

// Paid is the answer for a payment, or an error if lapse could not record it.
func Paid(payment order.Payment, detail string) (gateway.Answer, error) {
	if err := payment.Validate(); err != nil {
		// Not wrapped: the fault is the gateway's, not a bad field of our caller.
		return gateway.Answer{}, errors.New("answered paid, but " + err.Error())
	}
	return gateway.Answer{State: gateway.Paid, Payment: payment, Detail: detail}, nil
}

// AfterRefusedClose finds out why a provider would not close a trade. Mostly the
// buyer has just paid, which must not count as a fault of the gateway.
func AfterRefusedClose(ctx context.Context, g gateway.Gateway, trade gateway.Trade, refusal error) (gateway.Answer, error) {
	answer, err := g.Query(ctx, trade)
	if answer.State == gateway.Unpaid {
		answer.Detail += "; the close was refused: " + refusal.Error()
	}
	return answer, err
}
