package sandbox_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lapse/lapse/gateway"
	"github.com/lapse/lapse/gateway/httpgateway"
	"github.com/lapse/lapse/internal/sandbox"
)

const secret = "whsec_c2FuZGJveC1zYW5kYm94LXNhbmRib3gtMDE="

type step struct {
	request, body string
	status        int
	contains      string
}

func play(t *testing.T, s *sandbox.Sandbox, steps ...step) {
	t.Helper()
	for i, step := range steps {
		method, path, _ := strings.Cut(step.request, " ")
		w := httptest.NewRecorder()
		s.ServeHTTP(w, httptest.NewRequestWithContext(t.Context(), method, path, strings.NewReader(step.body)))
		if w.Code != step.status || !strings.Contains(w.Body.String(), step.contains) {
			t.Fatalf("step %d, %s: got %d %s, want %d with %s", i, step.request, w.Code, w.Body, step.status, step.contains)
		}
	}
}

func connect(tb testing.TB) (*sandbox.Sandbox, *httpgateway.Gateway) {
	s := sandbox.New(secret)
	server := httptest.NewServer(s)
	tb.Cleanup(server.Close)
	g, err := httpgateway.New(httpgateway.Config{URL: server.URL, Secret: secret})
	if err != nil {
		tb.Fatal(err)
	}
	return s, g
}

func TestClosedOrderRefusesPaymentUnlessForced(t *testing.T) {
	play(t, sandbox.New(""),
		step{"GET /healthz", "", 200, "ok"},
		step{"GET /payments/A", "", 200, `{"state":"unpaid"}`},
		step{"POST /payments/A/close", "", 200, `{"state":"closed"}`},
		step{"POST /sandbox/orders/A/pay", "", 409, "already closed"},
		step{"POST /sandbox/orders/A/pay", `{"amount":5,"force":true}`, 200, `"payment_id":"pay_`},
		step{"GET /payments/A", "", 200, `"amount":5`},
		step{"POST /sandbox/orders/A/pay", "", 409, "already paid"},
		step{"GET /sandbox/orders", "", 200, `"calls":{"query":2,"close":1,"refund":0}`},
		step{"GET /sandbox/orders/A", "", 200, `"state":"paid","closed":true`},
	)
}

func TestModesApplyToOneOrderOrToAll(t *testing.T) {
	play(t, sandbox.New(""),
		step{"POST /sandbox/orders/A/mode", `{"mode":"pending"}`, 200, ""},
		step{"POST /payments/A/close", "", 200, "pending"},
		step{"GET /payments/B", "", 200, "unpaid"},
		step{"POST /sandbox/mode", `{"mode":"failing","status":502,"times":2}`, 200, ""},
		step{"POST /payments/B/close", "", 502, ""},
		step{"GET /payments/C", "", 502, ""},
		step{"GET /payments/B", "", 200, "unpaid"},
		step{"POST /sandbox/mode", `{"mode":"html"}`, 200, ""},
		step{"POST /sandbox/orders/B/mode", `{"mode":"rate_limited"}`, 200, ""},
		step{"GET /payments/B", "", 429, ""},
		step{"GET /payments/C", "", 200, "<h1>"},
		step{"POST /sandbox/mode", `{"mode":"normal"}`, 200, ""},
		step{"GET /payments/A", "", 200, "unpaid"},
		step{"GET /payments/B", "", 200, "unpaid"},
	)
}

func TestSlowModeDelaysTheAnswer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		play(t, sandbox.New(""),
			step{"POST /sandbox/mode", `{"mode":"slow","delay":"7s"}`, 200, ""},
			step{"GET /payments/A", "", 200, "unpaid"},
		)
		if took := time.Since(start); took != 7*time.Second {
			t.Errorf("took %s, want 7s", took)
		}
	})
}

func TestBadControlNamesTheField(t *testing.T) {
	play(t, sandbox.New(""),
		step{"POST /sandbox/mode", `{"mode":"broken"}`, 422, "mode:"},
		step{"POST /sandbox/mode", `{"mode":"slow","delay":"5"}`, 422, "delay:"},
		step{"POST /sandbox/mode", `{"mode":"failing","status":42}`, 422, "status:"},
		step{"POST /sandbox/orders/A/pay", `{"amount":-1}`, 422, "amount:"},
		step{"POST /sandbox/orders/A/pay", `{"amont":1}`, 422, "amont"},
		step{"GET /payments/A", "", 200, "unpaid"},
	)
}

func TestSecretIsEnforced(t *testing.T) {
	play(t, sandbox.New(secret), step{"POST /payments/A/close", "", 401, ""}, step{"GET /sandbox/orders/A", "", 200, "unpaid"})
	play(t, sandbox.New("not base64!"), step{"GET /healthz", "", 500, "secret"})
}

func TestPaymentIsRefundedAtMostOnce(t *testing.T) {
	s := sandbox.New("")
	id, _ := s.Pay("A", 100)
	body := func(refundID, paymentID string) string {
		return fmt.Sprintf(`{"refund_id":%q,"payment_id":%q,"amount":100}`, refundID, paymentID)
	}
	play(t, s,
		step{"POST /payments/A/refunds", body("r0", "other"), 200, "failed"},
		step{"POST /payments/A/refunds", body("r1", id), 200, "succeeded"},
		step{"POST /payments/A/refunds", body("r1", id), 200, "succeeded"},
		step{"POST /payments/A/refunds", body("r2", id), 200, "failed"},
	)
}

func TestEitherThePaymentOrTheCloseWins(t *testing.T) {
	s, g := connect(t)
	var wg sync.WaitGroup
	for i := range 100 {
		no := fmt.Sprint(i)
		paid := make(chan bool, 1)
		wg.Go(func() { _, ok := s.Pay(no, 1); paid <- ok })
		wg.Go(func() {
			got, err := g.Close(t.Context(), gateway.Trade{OrderNo: no})
			if ok := <-paid; err != nil || ok != (got.State == gateway.Paid) {
				t.Errorf("order %s: paid %t, but close said %q, %v", no, ok, got.State, err)
			}
		})
	}
	wg.Wait()
}

func TestRetryAfterIsRoundedUp(t *testing.T) {
	s, g := connect(t)
	s.SetFault(sandbox.All, sandbox.Fault{Status: http.StatusServiceUnavailable, RetryAfter: 1500 * time.Millisecond})
	_, err := g.Query(t.Context(), gateway.Trade{OrderNo: "A"})
	if throttled, ok := errors.AsType[*gateway.ThrottledError](err); !ok || throttled.RetryAfter != 2*time.Second {
		t.Errorf("got %v, want a pause of 2s", err)
	}
}

func TestOddOrderNumbersArriveWhole(t *testing.T) {
	s, g := connect(t)
	for _, no := range []string{".", "..", "../B", "a/close", "a?b#c", "100%", "%2E", "a b+c", "订单"} {
		if _, err := g.Close(t.Context(), gateway.Trade{OrderNo: no}); err != nil || !s.Record(no).Closed {
			t.Errorf("order %q was not closed: %v", no, err)
		}
	}
}

func BenchmarkSignedQuery(b *testing.B) {
	_, g := connect(b)
	b.SetParallelism(32)
	b.RunParallel(func(pb *testing.PB) {
		for pb.Next() {
			if _, err := g.Query(b.Context(), gateway.Trade{OrderNo: "A"}); err != nil {
				b.Error(err)
			}
		}
	})
}
