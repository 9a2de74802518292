package otlp

import (
	"strings"
	"testing"
)

func TestNothingIsExportedUnlessAskedFor(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318 "
	for variables, want := range map[string]string{
		"": "/",
		"OTEL_SERVICE_NAME=a OTEL_EXPORTER_OTLP_PROTOCOL=grpc":           "/",
		"OTEL_METRICS_EXPORTER=prometheus":                               "/",
		endpoint + "OTEL_SDK_DISABLED=TRUE":                              "/",
		endpoint:                                                         "http/protobuf/http/protobuf",
		endpoint + "OTEL_TRACES_EXPORTER=none":                           "/http/protobuf",
		endpoint + "OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=grpc":            "http/protobuf/grpc",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://localhost/v1/traces": "http/protobuf/",
		"OTEL_METRICS_EXPORTER=prometheus,OTLP":                          "/http/protobuf",

		"OTEL_EXPORTER_OTLP_ENDPOINT=localhost:4317":       "OTEL_EXPORTER_OTLP_ENDPOINT must be a URL, such as http://127.0.0.1:4318",
		"OTEL_TRACES_EXPORTER=zipkin":                      `OTEL_TRACES_EXPORTER has "zipkin"; use otlp or none`,
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=http/json": `OTEL_EXPORTER_OTLP_PROTOCOL is "http/json"; use http/protobuf or grpc`,
	} {
		env := map[string]string{}
		for pair := range strings.FieldsSeq(variables) {
			name, value, _ := strings.Cut(pair, "=")
			env[name] = value
		}
		getenv := func(name string) string { return env[name] }
		traces, err := protocol("TRACES", getenv)
		metrics, _ := protocol("METRICS", getenv)
		got := traces + "/" + metrics
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("with %q: got %q, want %q", variables, got, want)
		}
	}
}
