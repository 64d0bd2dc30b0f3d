// Package gateway says what lapse needs of a payment gateway. Each provider is
// a folder below this one; a shop that embeds lapse can supply its own.
//
// An adapter translates and nothing else. It does not retry, limit its rate or
// touch the database: lapse does those around it.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/lapse/lapse/order"
)

// Gateway is a payment provider. Its methods are called concurrently and may be
// repeated. An error means "unknown", and holds the order or the refund.
type Gateway interface {
	// Query reports the state of a trade.
	Query(ctx context.Context, trade Trade) (Answer, error)
	// Close makes an unpaid trade unpayable. After an error, or any answer but
	// Closed or Paid, lapse queries again; see ConclusiveCloser for the exception.
	Close(ctx context.Context, trade Trade) (Answer, error)
	// Refund sends a refund, with its ID as the idempotency key. Its Amount is
	// never nil. One that failed comes again with a higher Resends if a person
	// approves it again. It may then have a new key, once no earlier one can pay.
	Refund(ctx context.Context, refund order.Refund) (RefundAnswer, error)
	// QueryRefund reports on a refund that may have been sent.
	QueryRefund(ctx context.Context, refund order.Refund) (RefundAnswer, error)
}

// ConclusiveCloser is a Gateway that may not need a Query before its Close, which halves the calls
// for an unpaid trade. On an order's first try, lapse then calls Close in place of the first Query.
type ConclusiveCloser interface {
	// CloseIsConclusive promises that Close leaves a paid trade, or one with a payment in flight,
	// as it is, and that each of its answers can be believed like one of Query.
	CloseIsConclusive() bool
}

// Limits bounds one instance's calls to a gateway.
type Limits struct {
	Timeout     time.Duration // of one call
	Concurrency int           // calls in flight
	Rate        float64       // calls a second; 0 is no limit
}

// Trade names one payment attempt.
type Trade struct {
	OrderNo string
	Ref     string // the attempt's payment_ref; empty when the trade goes by OrderNo
	// Recorded means that the shop says it has opened this trade. Otherwise lapse is only
	// looking for one under the order's number.
	Recorded bool
}

// State is the state of a trade.
type State string

// The states of a trade.
const (
	Unpaid   State = "unpaid"    // it can still be paid
	Pending  State = "pending"   // a payment is in flight
	Paid     State = "paid"      // money was taken, even if it has since been refunded
	Closed   State = "closed"    // it was not paid and never can be
	NotFound State = "not_found" // the provider says that it has no such trade
	// Missing is NotFound for a Recorded trade, from a provider that knows each of an account's
	// trades from the start. It may have been paid to another account, so the order is held.
	Missing State = "missing"
)

// Answer is what a gateway said about a trade.
type Answer struct {
	State State
	// Payment is set when State is Paid: ID always, and Ref, Amount, Subtotal
	// and Currency where known. lapse fills in the rest.
	Payment order.Payment
	// Detail is the provider's own word for the state, for the order's history.
	Detail string
}

// RefundState is the state of a refund at the provider.
type RefundState string

// The states of a refund.
const (
	RefundSucceeded RefundState = "succeeded"
	RefundPending   RefundState = "pending"
	RefundFailed    RefundState = "failed"    // for good; a passing fault is an error
	RefundNotFound  RefundState = "not_found" // from QueryRefund: it is safe to send
)

// RefundAnswer is what a gateway said about a refund.
type RefundAnswer struct {
	State  RefundState
	Detail string
}

// Notifier is a Gateway that also takes its provider's notifications, at
// POST /webhooks/{gateway}.
type Notifier interface {
	// Notification verifies and reads one notification. The payment is nil for
	// a genuine one that reports no payment. A forged, stale or altered one, or
	// another merchant's, is an error that wraps ErrRefused.
	Notification(ctx context.Context, header http.Header, body []byte) (*order.Payment, error)
	// Reply writes what the provider expects: an acknowledgement when err is
	// nil, a refusal when it wraps ErrRefused, and "send it again" otherwise.
	Reply(w http.ResponseWriter, err error)
}

// RefundNotifier is a Notifier whose provider can fail a refund after it has succeeded.
type RefundNotifier interface {
	// FailedRefund verifies and reads a notification in which Notification found
	// no payment. The result is nil unless one of lapse's refunds has failed.
	FailedRefund(ctx context.Context, header http.Header, body []byte) (*RefundFailure, error)
}

// RefundFailure is a provider's word that a refund did not reach the buyer.
type RefundFailure struct {
	ID      string // of the order.Refund
	Resends int    // as it was when the refund was sent
	Detail  string
}

// ErrPaidUnreadable is wrapped by the error for an answer that says paid, and that
// cannot be used for any reason: it lacks a field, names another account, or fails
// its signature. Such an order is never closed without a usable answer.
var ErrPaidUnreadable = errors.New("answered paid")

// ErrUnknownID is wrapped when a provider that issues its own ids does not know this one.
var ErrUnknownID = errors.New("the id is mistyped, or the key is for another account or mode")

// ErrRefused marks a notification that is not to be believed.
var ErrRefused = errors.New("notification refused")

// ThrottledError is a provider's request to slow down. lapse makes no call to
// that gateway until RetryAfter has passed.
type ThrottledError struct {
	RetryAfter time.Duration // zero if the provider named no time
	Err        error
}

func (e *ThrottledError) Error() string { return fmt.Sprintf("throttled: %v", e.Err) }

// Unwrap returns the provider's error.
func (e *ThrottledError) Unwrap() error { return e.Err }
