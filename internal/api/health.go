package api

import (
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lapse/lapse/internal/operate"
)

type health struct {
	Status  string `json:"status" enum:"ok"`
	Version string `json:"version,omitempty"`
}

type readiness struct {
	Ready  bool                  `json:"ready"`
	Checks []operate.CheckResult `json:"checks"`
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
	status, result := http.StatusOK, readiness{Ready: true, Checks: s.operator.Checks(r.Context())}
	for _, check := range result.Checks {
		if !check.OK {
			status, result.Ready = http.StatusServiceUnavailable, false
		}
	}
	writeJSON(w, status, "application/json", result)
}
