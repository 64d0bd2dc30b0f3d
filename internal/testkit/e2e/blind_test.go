package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lapse/lapse/gateway"
	"github.com/lapse/lapse/internal/testkit/testenv"
	"github.com/lapse/lapse/order"
)

// scripted is a gateway that answers its nth query or close as told.
type scripted struct {
	gateway.Gateway
	calls  atomic.Int64
	answer func(n int64) (gateway.Answer, error)
}

func (g *scripted) Query(context.Context, gateway.Trade) (gateway.Answer, error) {
	return g.answer(g.calls.Add(1))
}

func (g *scripted) Close(ctx context.Context, trade gateway.Trade) (gateway.Answer, error) {
	return g.Query(ctx, trade)
}

func blindSite(t *testing.T, gateways map[string]gateway.Gateway) *site {
	t.Parallel()
	s := newSite(t)
	s.cfg = withoutGateway(s.cfg)
	s.cfg.Gateways, s.cfg.Gateway, s.cfg.CloseBlind, s.cfg.HoldLimit, s.cfg.RetryMax = gateways, "a", true, time.Second, 20*time.Millisecond
	s.node = runNode(t, s.cfg)
	s.setStock()
	return s
}

func TestFailuresAtOneGatewayDoNotCountAgainstTheNext(t *testing.T) {
	first := &scripted{answer: func(int64) (gateway.Answer, error) { return gateway.Answer{State: gateway.Pending}, nil }}
	second := &scripted{answer: func(n int64) (gateway.Answer, error) {
		if n == 1 {
			return gateway.Answer{}, errors.New("a passing fault")
		}
		return gateway.Answer{State: gateway.Paid, Payment: order.Payment{ID: "P1"}}, nil
	}}
	s := blindSite(t, map[string]gateway.Gateway{"a": first, "b": second})
	s.create(distant, "A")
	s.attempt("A", order.Attempt{Gateway: "b"}, http.StatusOK)
	s.expire("A")
	s.ends(order.Paid, "A")
}

func TestOrderThatAGatewayOnceCalledPaidNeverClosesByItself(t *testing.T) {
	t.Parallel()
	unreadable := fmt.Errorf("%w, but to another account", gateway.ErrPaidUnreadable)
	down := errors.New("it is down")
	for name, script := range map[string][]error{
		"in a query":                 {unreadable},
		"in a close":                 {nil, unreadable, down},
		"in the query after a close": {nil, down, unreadable},
	} {
		t.Run(name, func(t *testing.T) {
			g := &scripted{answer: func(n int64) (gateway.Answer, error) {
				if n <= int64(len(script)) {
					return gateway.Answer{State: gateway.Unpaid}, script[n-1]
				}
				return gateway.Answer{State: gateway.Pending}, nil
			}}
			s := blindSite(t, map[string]gateway.Gateway{"a": g})
			s.create(overdue, "A")
			testenv.Eventually(t, "the hold limit has passed", func() bool { return s.held("A", 1).Flagged })
			s.held("A", s.held("A", 1).Tries+4)
			s.post("/v1/orders/A/force-close", `{"reason":"it was another shop's"}`, http.StatusOK)
		})
	}
}

type conclusive struct{ *scripted }

func (conclusive) CloseIsConclusive() bool { return true }

func TestNotFoundIsNotBelievedAfterAConclusiveCloseHasSeenTheTrade(t *testing.T) {
	states := []gateway.State{gateway.Unpaid, gateway.NotFound, gateway.Paid}
	s := blindSite(t, map[string]gateway.Gateway{"a": conclusive{&scripted{answer: func(n int64) (gateway.Answer, error) {
		return gateway.Answer{State: states[min(n, 3)-1], Payment: order.Payment{ID: "P1"}}, nil
	}}}})
	s.create(soon, "A")
	s.ends(order.Paid, "A")
}
