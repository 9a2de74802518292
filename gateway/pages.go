package gateway

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
)

const (
	plainText    = "text/plain; charset=utf-8"
	readyTimeout = 2 * time.Second
	// The generator would name the API after the first file that it reads.
	openAPIInfo = `{"title": "Rattan", "version": "v1", "description": "The REST API of Rattan, a control plane for HAProxy fleets."}`
)

//go:embed internal/stubs/openapi.swagger.json
var generatedOpenAPI string

// newPages returns the handler of all that is not under /v1/, but for the console.
func newPages(backends []backend, routes []route) (http.Handler, error) {
	openAPI, err := titledOpenAPI()
	if err != nil {
		return nil, fmt.Errorf("read the OpenAPI document: %w", err)
	}
	mux := http.NewServeMux()
	mux.Handle("GET /v1", page(plainText, index(routes)))
	mux.Handle("GET /openapi.json", page("application/json", openAPI))
	mux.Handle("GET /healthz", page(plainText, "ok\n"))
	mux.Handle("GET /readyz", readiness(backends))
	return mux, nil
}

func page(contentType, text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(w, text)
	}
}

func titledOpenAPI() (string, error) {
	var document map[string]json.RawMessage
	if err := json.Unmarshal([]byte(generatedOpenAPI), &document); err != nil {
		return "", err
	}
	document["info"] = json.RawMessage(openAPIInfo)
	text, err := json.MarshalIndent(document, "", "  ")
	return string(text) + "\n", err
}

const indexLine = "%-7s %-33s %s\n"

// listRoutes has a line for each route. The console reads from it what a port offers.
func listRoutes(routes []route) string {
	var text strings.Builder
	for _, r := range routes {
		fmt.Fprintf(&text, indexLine, r.method, r.path, r.rpc.Name())
	}
	return text.String()
}

func index(routes []route) string {
	var text strings.Builder
	text.WriteString("Rattan\n\n" + listRoutes(routes) + "\n")
	line := func(path, what string) { fmt.Fprintf(&text, indexLine, http.MethodGet, path, what) }
	line("/", "The console")
	line("/openapi.json", "These routes in full")
	line("/healthz", "Whether the gateway runs")
	line("/readyz", "Whether each service can answer")
	line(metricsPath, "The metrics of this process, for Prometheus")
	line("/api/services", "Bamboo's API, with /api/state and /status")
	return text.String()
}

// readiness answers with a line for each service, and 503 unless all are ready.
func readiness(backends []backend) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readyTimeout)
		defer cancel()
		problems := make([]string, len(backends))
		var checks sync.WaitGroup
		for i, b := range backends {
			checks.Go(func() { problems[i] = b.problem(ctx) })
		}
		checks.Wait()
		code, text := http.StatusOK, ""
		for i, b := range backends {
			state := "ready"
			if problems[i] != "" {
				code, state = http.StatusServiceUnavailable, "not ready: "+problems[i]
			}
			text += b.name + ": " + state + "\n"
		}
		w.Header().Set("Content-Type", plainText)
		w.WriteHeader(code)
		_, _ = io.WriteString(w, text)
	}
}

// problem says why a service cannot answer, or is empty.
func (b backend) problem(ctx context.Context) string {
	reply, err := healthv1.NewHealthClient(b.conn).Check(ctx, &healthv1.HealthCheckRequest{Service: string(b.service.FullName())})
	if err != nil {
		return status.Convert(err).Message()
	}
	if reply.GetStatus() != healthv1.HealthCheckResponse_SERVING {
		return "it reports " + reply.GetStatus().String()
	}
	return ""
}
