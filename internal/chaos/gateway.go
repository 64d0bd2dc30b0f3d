//go:build linux

package main

import (
	"net/http/httptest"
	"sync"
	"time"

	"github.com/lapse/lapse/internal/sandbox"
)

// paymentService is the sandbox, on loopback, with the time of each first close.
type paymentService struct {
	*sandbox.Sandbox
	server *httptest.Server

	mu     sync.Mutex
	closes map[string]time.Time
}

// trade is the gateway's own record of an order.
type trade struct {
	sandbox.Record
	closeAsked time.Time
}

func newPaymentService(now func() time.Time) *paymentService {
	p := &paymentService{Sandbox: sandbox.New(""), closes: map[string]time.Time{}}
	p.BeforeClose(func(number string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.closes[number].IsZero() {
			p.closes[number] = now()
		}
	})
	p.server = httptest.NewServer(p.Sandbox)
	return p
}

func (p *paymentService) snapshot() map[string]trade {
	records := p.Records()
	p.mu.Lock()
	defer p.mu.Unlock()
	trades := make(map[string]trade, len(records))
	for _, record := range records {
		trades[record.OrderNo] = trade{record, p.closes[record.OrderNo]}
	}
	return trades
}
