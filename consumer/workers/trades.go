package workers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lapse/lapse/gateway"
	"github.com/lapse/lapse/internal/lifecycle"
	"github.com/lapse/lapse/order"
	"github.com/lapse/lapse/store/sqlstore"
)

// closeTrades makes each of a claim's trades unpayable, if it can. The answer is nil if the order
// turned out to be paid.
func (w *worker) closeTrades(ctx context.Context, s *share, claim lifecycle.Claim) (*lifecycle.Answer, error) {
	var replies []lifecycle.Reply
	for _, attempt := range claim.Attempts {
		asked := w.Store.Now()
		answer, err := w.closeTrade(ctx, s, gateway.Trade{OrderNo: claim.OrderNo, Ref: attempt.Ref, Recorded: attempt.Recorded})
		if errors.Is(err, errNotAsked) && !w.givenUp() || ctx.Err() != nil {
			return nil, cmp.Or(ctx.Err(), err)
		}
		reply := replyOf(attempt, asked, answer, err)
		if p := answer.Payment; err == nil && answer.State == gateway.Paid {
			p.OrderNo, p.Gateway, p.Ref, p.Currency, p.Confirmed = claim.OrderNo, w.Name, cmp.Or(p.Ref, attempt.Ref), strings.ToUpper(p.Currency), true
			result, err := w.Desk.Record(ctx, sqlstore.PayRequest{Payment: p, Key: claim.Key, ByNumber: attempt.Ref == ""})
			if err != nil || result.Outcome == order.OutcomePaid {
				return nil, err
			}
			reply.RecordErr, reply.InInbox = result.Err, result.Kept
		}
		replies = append(replies, reply)
	}
	return new(w.Store.Rules().Judge(claim, replies, w.givenUp())), nil
}

// closeTrade returns the state in which it leaves the trade. A close that follows a query and
// fails may have lost to the buyer, so another query follows it.
func (w *worker) closeTrade(ctx context.Context, s *share, trade gateway.Trade) (gateway.Answer, error) {
	answer, err := w.firstCall(ctx, s, trade)
	if err != nil || answer.State != gateway.Unpaid {
		return answer, err
	}
	closing, closeErr := w.ask(ctx, s, "close", w.Adapter.Close, trade)
	if errors.Is(closeErr, errNotAsked) || closeErr == nil && (closing.State == gateway.Closed || closing.State == gateway.Paid) {
		return closing, closeErr
	}
	switch answer, err = w.query(ctx, s, trade); {
	case err == nil && answer.State == gateway.Paid, errors.Is(err, gateway.ErrPaidUnreadable):
		return answer, err
	case errors.Is(closeErr, gateway.ErrPaidUnreadable):
		return answer, closeErr
	case err == nil && answer.State != gateway.Unpaid && answer.State != gateway.NotFound:
		return answer, nil
	case closeErr != nil:
		return answer, fmt.Errorf("closing the trade: %w", closeErr)
	case err != nil:
		return answer, err
	}
	// The trade was there a moment ago, so "not found" is not believed now.
	return answer, fmt.Errorf("it would not close the trade (%s)", cmp.Or(closing.Detail, string(closing.State)))
}

// firstCall is a close where that is conclusive, and else a query. An order that has been held is
// always asked about first, since its trade is seldom simply unpaid.
func (w *worker) firstCall(ctx context.Context, s *share, trade gateway.Trade) (gateway.Answer, error) {
	if closer, ok := w.Adapter.(gateway.ConclusiveCloser); ok && closer.CloseIsConclusive() && s.claims == sqlstore.UntriedClaims {
		return w.ask(ctx, s, "close", w.givingWay(w.Adapter.Close), trade)
	}
	return w.query(ctx, s, trade)
}

func replyOf(attempt order.Attempt, asked order.Time, answer gateway.Answer, err error) lifecycle.Reply {
	return lifecycle.Reply{Attempt: attempt, AskedAt: asked, State: answer.State, Err: err, Detail: answer.Detail}
}
