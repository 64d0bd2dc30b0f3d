package api

import (
	"context"
	"net/http"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

const readyTimeout = 3 * time.Second

type health struct {
	Status  string `json:"status" enum:"ok"`
	Version string `json:"version,omitempty"`
}

type readiness struct {
	Ready  bool          `json:"ready"`
	Checks []checkResult `json:"checks"`
}

type checkResult struct {
	Name  string `json:"name"`
	OK    bool   `json:"ok"`
	Error string `json:"error,omitempty"`
}

func (s *service) healthRoutes() {
	const tag = "Service"
	s.handleOpen(route{pattern: "GET /healthz", id: "getHealth", tag: tag, summary: "Say that the process is alive",
		answers: []answer{{http.StatusOK, "It is, whatever the state of its servers."}}},
		s.content("application/json", reflect.TypeFor[health]()),
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			writeJSON(w, http.StatusOK, "application/json", health{"ok", s.Version})
		}))
	s.handleOpen(route{pattern: "GET /readyz", id: "getReadiness", tag: tag, summary: "Check what this instance's roles depend on",
		answers: []answer{{http.StatusOK, "Every check passes."}, {http.StatusServiceUnavailable, "A check fails."}}},
		s.content("application/json", reflect.TypeFor[readiness]()), http.HandlerFunc(s.ready))
	// The instance's own counters matter most when the gauges cannot be read.
	s.handleOpen(route{pattern: "GET /metrics", id: "getMetrics", tag: tag, summary: "Get the Prometheus metrics",
		answers: []answer{{http.StatusOK, "Prometheus's text format."}}},
		map[string]*huma.MediaType{"text/plain": {Schema: &huma.Schema{Type: huma.TypeString}}},
		promhttp.HandlerFor(s.Gatherer, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
}

func (s *service) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
	defer cancel()
	status, result := http.StatusOK, readiness{Ready: true, Checks: []checkResult{}}
	for _, check := range s.Ready(ctx) {
		c := checkResult{Name: check.Name, OK: check.Err == nil}
		if !c.OK {
			status, result.Ready, c.Error = http.StatusServiceUnavailable, false, check.Err.Error()
		}
		result.Checks = append(result.Checks, c)
	}
	writeJSON(w, status, "application/json", result)
}
