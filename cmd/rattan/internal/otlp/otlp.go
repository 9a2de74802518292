// Package otlp exports a process's traces and metrics, if the standard OTEL_ variables ask for it.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/rattan-dev/rattan/internal/telemetry"
	"github.com/rattan-dev/rattan/internal/version"
)

const (
	overGRPC, overHTTP = "grpc", "http/protobuf"
	// flushTimeout is the longest that a collector which is down delays a stop.
	flushTimeout = 2 * time.Second
	// batchPoints keeps a request well under a collector's default limit of 4 MiB.
	batchPoints = 5000
)

// Start returns the telemetry of a process, and a function that sends what is left. The
// exporters read all variables but those that turn them on from the process's own environment.
func Start(ctx context.Context, service string, getenv func(string) string, log *slog.Logger) (_ *telemetry.Telemetry, stop func(), err error) {
	traces, tracesErr := protocol("TRACES", getenv)
	metrics, metricsErr := protocol("METRICS", getenv)
	if err := cmp.Or(tracesErr, metricsErr); err != nil {
		return nil, nil, err
	}
	t := telemetry.New(nil)
	if traces == "" && metrics == "" {
		return t, func() {}, nil
	}
	logFailures(log)
	self, err := describe(ctx, service)
	if err != nil {
		return nil, nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES must be KEY=VALUE,KEY=VALUE: %w", err)
	}
	var flushes []func(context.Context) error
	if traces != "" {
		exporter, err := traceExporter(ctx, traces)
		if err != nil {
			return nil, nil, fmt.Errorf("export traces: %w", err)
		}
		provider := sdktrace.NewTracerProvider(sdktrace.WithResource(self), sdktrace.WithBatcher(exporter))
		t, flushes = telemetry.New(provider), append(flushes, provider.Shutdown)
	}
	if metrics != "" {
		exporter, err := metricExporter(ctx, metrics)
		if err != nil {
			return nil, nil, fmt.Errorf("export metrics: %w", err)
		}
		options := []sdkmetric.PeriodicReaderOption{sdkmetric.WithProducer(producer{t})}
		if getenv("OTEL_METRIC_EXPORT_MAX_BATCH_SIZE") == "" {
			options = append(options, sdkmetric.WithMaxExportBatchSize(batchPoints))
		}
		provider := sdkmetric.NewMeterProvider(sdkmetric.WithResource(self), sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter, options...)))
		flushes = append(flushes, provider.Shutdown)
	}
	log.Info("exporting over OTLP", "traces", cmp.Or(traces, "no"), "metrics", cmp.Or(metrics, "no"))
	return t, func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
		defer cancel()
		var flushing errgroup.Group
		for _, flush := range flushes {
			flushing.Go(func() error { return flush(ctx) })
		}
		if err := flushing.Wait(); err != nil {
			log.Warn("the last telemetry was not exported", "error", err)
		}
	}, nil
}

// protocol returns how a signal is to be exported, or "" if it is not. Unlike the SDK, it takes
// no collector on localhost for granted.
func protocol(signal string, getenv func(string) string) (string, error) {
	word := func(name string) string { return strings.ToLower(strings.TrimSpace(getenv(name))) }
	// setting returns the signal's own variable if that is set, and otherwise the common one.
	setting := func(suffix string) string {
		if own := "OTEL_EXPORTER_OTLP_" + signal + "_" + suffix; word(own) != "" {
			return own
		}
		return "OTEL_EXPORTER_OTLP_" + suffix
	}
	if word("OTEL_SDK_DISABLED") == "true" {
		return "", nil
	}
	exporters, endpoint := "OTEL_"+signal+"_EXPORTER", word(setting("ENDPOINT"))
	wanted := word(exporters) == "" && endpoint != ""
	for name := range strings.SplitSeq(word(exporters), ",") {
		switch name = strings.TrimSpace(name); {
		case name == "otlp":
			wanted = true
		case name == "", name == "none", name == "prometheus" && signal == "METRICS":
		default:
			return "", fmt.Errorf("%s has %q; use otlp or none", exporters, name)
		}
	}
	if !wanted {
		return "", nil
	}
	// The SDK would pass over what it cannot read, and send to localhost.
	if u, err := url.Parse(endpoint); endpoint != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return "", errors.New(setting("ENDPOINT") + " must be a URL, such as http://127.0.0.1:4318")
	}
	chosen := cmp.Or(word(setting("PROTOCOL")), overHTTP)
	if chosen != overGRPC && chosen != overHTTP {
		return "", fmt.Errorf("%s is %q; use %s or %s", setting("PROTOCOL"), chosen, overHTTP, overGRPC)
	}
	return chosen, nil
}

// logFailures takes the SDK's complaints, for which it has only globals, into the process's log.
func logFailures(log *slog.Logger) {
	otel.SetLogger(logr.FromSlogHandler(log.Handler()).V(5)) // Its errors have no level, and all else is then below debug.
	seldom := &rate.Sometimes{First: 2, Interval: time.Minute}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		seldom.Do(func() { log.Warn("telemetry was not exported", "error", err) })
	}))
}

func describe(ctx context.Context, service string) (*resource.Resource, error) {
	host, _ := os.Hostname() // The pid is then all that tells replicas apart.
	return resource.New(ctx, resource.WithTelemetrySDK(), resource.WithAttributes(
		attribute.String("service.name", service), attribute.String("service.version", version.String()),
		attribute.String("service.instance.id", fmt.Sprintf("%s-%d", host, os.Getpid())), attribute.String("host.name", host),
	), resource.WithFromEnv())
}

func traceExporter(ctx context.Context, protocol string) (sdktrace.SpanExporter, error) {
	if protocol == overGRPC {
		return otlptracegrpc.New(ctx)
	}
	return otlptracehttp.New(ctx)
}

func metricExporter(ctx context.Context, protocol string) (sdkmetric.Exporter, error) {
	if protocol == overGRPC {
		return otlpmetricgrpc.New(ctx)
	}
	return otlpmetrichttp.New(ctx)
}
