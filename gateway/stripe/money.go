package stripe

import (
	"errors"
	"fmt"
	"strings"

	sdk "github.com/stripe/stripe-go/v85"

	"github.com/lapse/lapse/order"
)

// decimals is how many digits of a Stripe amount lie after the decimal point.
func decimals(currency sdk.Currency) int {
	switch strings.ToUpper(string(currency)) {
	case "ISK", "UGX": // none in ISO 4217
		return 2
	case "MGA": // two in ISO 4217
		return 0
	}
	return order.Decimals(string(currency))
}

// fromStripe converts a Stripe amount to ISO 4217 minor units.
func fromStripe(amount int64, currency sdk.Currency) (int64, error) {
	return rescale(amount, currency, decimals(currency), order.Decimals(string(currency)))
}

// toStripe is the reverse of fromStripe.
func toStripe(minor int64, currency sdk.Currency) (int64, error) {
	return rescale(minor, currency, order.Decimals(string(currency)), decimals(currency))
}

// rescale refuses to round or overflow.
func rescale(amount int64, currency sdk.Currency, from, to int) (int64, error) {
	if currency == "" {
		return 0, errors.New("the amount has no currency")
	}
	scaled, err := order.ParseMoney(order.FormatMoney(amount, from), to)
	if err != nil {
		return 0, fmt.Errorf("in %.3s, %w", currency, err)
	}
	return scaled, nil
}
