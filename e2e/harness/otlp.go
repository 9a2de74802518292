package harness

import (
	"context"
	"encoding/hex"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"

	metricsservice "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	traceservice "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonv1 "go.opentelemetry.io/proto/otlp/common/v1"
	metricsv1 "go.opentelemetry.io/proto/otlp/metrics/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
)

// Collector receives OTLP, over gRPC and over HTTP.
type Collector struct {
	// GRPC and HTTP are its URLs.
	GRPC, HTTP string

	mu      sync.Mutex
	spans   map[string][]Span
	metrics map[[2]string]*metricsv1.Metric
}

// Span is a span, with the service that sent it.
type Span struct {
	*tracev1.Span
	Service string
}

// Attribute returns the value of one of some attributes, or nil.
func Attribute(attributes []*commonv1.KeyValue, key string) *commonv1.AnyValue {
	for _, pair := range attributes {
		if pair.GetKey() == key {
			return pair.GetValue()
		}
	}
	return nil
}

type traceReceiver struct {
	traceservice.UnimplementedTraceServiceServer
	*Collector
}

func (c traceReceiver) Export(_ context.Context, request *traceservice.ExportTraceServiceRequest) (*traceservice.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.GetResourceSpans() {
		service := Attribute(resource.GetResource().GetAttributes(), "service.name").GetStringValue()
		for _, scope := range resource.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				id := hex.EncodeToString(span.GetTraceId())
				c.spans[id] = append(c.spans[id], Span{span, service})
			}
		}
	}
	return &traceservice.ExportTraceServiceResponse{}, nil
}

type metricsReceiver struct {
	metricsservice.UnimplementedMetricsServiceServer
	*Collector
}

func (c metricsReceiver) Export(_ context.Context, request *metricsservice.ExportMetricsServiceRequest) (*metricsservice.ExportMetricsServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range request.GetResourceMetrics() {
		service := Attribute(resource.GetResource().GetAttributes(), "service.name").GetStringValue()
		for _, scope := range resource.GetScopeMetrics() {
			for _, metric := range scope.GetMetrics() {
				c.metrics[[2]string{service, metric.GetName()}] = metric
			}
		}
	}
	return &metricsservice.ExportMetricsServiceResponse{}, nil
}

func overHTTP[Request, Reply proto.Message](empty Request, export func(context.Context, Request) (Reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		request := proto.CloneOf(empty)
		body, err := io.ReadAll(r.Body)
		if err == nil {
			err = proto.Unmarshal(body, request)
		}
		if err == nil {
			_, err = export(r.Context(), request)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	}
}

// StartCollector starts a collector, which runs until the end.
func StartCollector(t T) *Collector {
	c := &Collector{spans: map[string][]Span{}, metrics: map[[2]string]*metricsv1.Metric{}}
	traces, metrics := traceReceiver{Collector: c}, metricsReceiver{Collector: c}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	server := grpc.NewServer()
	traceservice.RegisterTraceServiceServer(server, traces)
	metricsservice.RegisterMetricsServiceServer(server, metrics)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	mux := http.NewServeMux()
	mux.Handle("POST /v1/traces", overHTTP(&traceservice.ExportTraceServiceRequest{}, traces.Export))
	mux.Handle("POST /v1/metrics", overHTTP(&metricsservice.ExportMetricsServiceRequest{}, metrics.Export))
	web := httptest.NewServer(mux)
	t.Cleanup(web.Close)
	c.GRPC, c.HTTP = "http://"+listener.Addr().String(), web.URL
	return c
}

// Traces returns the spans that have come, by the id of their trace.
func (c *Collector) Traces() map[string][]Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	traces := map[string][]Span{}
	for id, spans := range c.spans {
		traces[id] = slices.Clone(spans)
	}
	return traces
}

// Metric returns a metric as a service last sent it, or nil.
func (c *Collector) Metric(service, name string) *metricsv1.Metric {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.metrics[[2]string{service, name}]
}
