//go:build linux

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"
)

// message is the body of any request or incoming event.
type message struct {
	OrderNo   string    `json:"order_no,omitempty"`
	Items     []item    `json:"items,omitempty"`
	Amount    int64     `json:"amount,omitempty"`
	Currency  string    `json:"currency,omitempty"`
	Gateway   string    `json:"gateway,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	PaymentID string    `json:"payment_id,omitempty"`
	Available int64     `json:"available,omitempty"`
}

type answer struct {
	Outcome string `json:"outcome"`
	status  int
	body    []byte
	// repeated means that an earlier try, whose answer was lost, may have worked.
	repeated bool
}

// apiClient calls whichever API instance answers, as through a load balancer.
type apiClient struct {
	urls   []string
	token  string
	http   *http.Client
	slots  *semaphore.Weighted
	report *report
}

func newAPIClient(token string, r *report) *apiClient {
	const calls = 2000
	return &apiClient{
		token: token, slots: semaphore.NewWeighted(calls), report: r,
		http: &http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{MaxIdleConnsPerHost: calls}},
	}
}

// call repeats a request until it has an answer below 500, which must be one of
// those wanted.
func (c *apiClient) call(ctx context.Context, method, path string, m message, wanted ...int) (a answer, err error) {
	body, err := json.Marshal(m)
	if err != nil {
		return a, err
	}
	if err := c.slots.Acquire(ctx, 1); err != nil {
		return a, err
	}
	defer c.slots.Release(1)
	tries, first := 0, rand.IntN(len(c.urls))
	err = persist(ctx, func() (err error) {
		tries++
		if a, err = c.try(ctx, method, c.urls[(first+tries)%len(c.urls)]+path, body); err != nil || a.status < 500 {
			return err
		}
		if a.status != http.StatusServiceUnavailable {
			c.report.surprise("%s %s answered %d: %s", method, path, a.status, a.body)
		}
		return fmt.Errorf("status %d", a.status)
	})
	if a.repeated = tries > 1; err != nil {
		return a, err
	}
	if !slices.Contains(wanted, a.status) {
		return a, fmt.Errorf("%s %s answered %d: %s", method, path, a.status, a.body)
	}
	return a, json.Unmarshal(a.body, &a)
}

func (c *apiClient) try(ctx context.Context, method, url string, body []byte) (a answer, err error) {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return a, err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return a, err
	}
	defer response.Body.Close()
	a.status = response.StatusCode
	a.body, err = io.ReadAll(response.Body)
	return a, err
}

func (c *apiClient) post(ctx context.Context, p *purchase, action string, m message, wanted ...int) (answer, error) {
	return c.call(ctx, http.MethodPost, "/v1/orders/"+p.number+"/"+action, m, wanted...)
}

// till is how buyers reach the shop's tables. Each method returns once it has a
// definite answer.
type till interface {
	stock(context.Context) error
	place(ctx context.Context, p *purchase, byDefaultTimeout bool) error
	pay(context.Context, *purchase) (outcome string, err error)
	cancel(context.Context, *purchase) error
}

// bundledTill is a shop that keeps its orders in lapse.
type bundledTill struct{ api *apiClient }

func (t bundledTill) stock(ctx context.Context) error {
	for sku := range skus {
		if _, err := t.api.call(ctx, http.MethodPut, "/v1/stock/"+skuName(sku), message{Available: initialStock}, http.StatusOK); err != nil {
			return err
		}
	}
	return nil
}

func (t bundledTill) place(ctx context.Context, p *purchase, byDefaultTimeout bool) error {
	_, err := t.api.call(ctx, http.MethodPost, "/v1/orders", p.creation(byDefaultTimeout), http.StatusCreated, http.StatusOK)
	return err
}

func (t bundledTill) pay(ctx context.Context, p *purchase) (string, error) {
	a, err := t.api.post(ctx, p, "pay", p.payment(), http.StatusOK)
	return a.Outcome, err
}

func (t bundledTill) cancel(ctx context.Context, p *purchase) error {
	_, err := t.api.post(ctx, p, "cancel", message{}, http.StatusOK, http.StatusAccepted, http.StatusConflict)
	return err
}
