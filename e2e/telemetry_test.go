package e2e_test

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/marathontest"
)

// paths spells each span with the spans above it: "gateway:PUT /v1/tasks/{id} > registry:PutTask".
func paths(spans []harness.Span) (all []string) {
	for _, span := range spans {
		var steps []string
		for at := span; ; {
			name := at.GetName()
			if strings.HasPrefix(name, "rattan.") {
				_, name, _ = strings.Cut(name, "/")
			}
			steps = slices.Insert(steps, 0, strings.TrimPrefix(at.Service, "rattan-")+":"+name)
			i := slices.IndexFunc(spans, func(s harness.Span) bool { return bytes.Equal(s.GetSpanId(), at.GetParentSpanId()) })
			if i < 0 {
				break
			}
			at = spans[i]
		}
		all = append(all, strings.Join(steps, " > "))
	}
	return all
}

func awaitTrace(t *testing.T, collector *harness.Collector, id string, want ...string) (spans []harness.Span) {
	t.Helper()
	harness.Eventually(t, func() error {
		spans = collector.Traces()[id]
		for _, path := range want {
			if got := paths(spans); !slices.Contains(got, path) {
				return fmt.Errorf("trace %q lacks %s, and has:\n%s", id, path, strings.Join(got, "\n"))
			}
		}
		return nil
	})
	return spans
}

func spanNamed(spans []harness.Span, name string) harness.Span {
	return spans[slices.IndexFunc(spans, func(s harness.Span) bool { return s.GetName() == name })]
}

// awaitSeries waits until each series has its value, or with a negative one any value above 0.
func awaitSeries(t *testing.T, c *harness.Cluster, address string, want map[string]float64) (series map[string]float64) {
	t.Helper()
	harness.Eventually(t, func() (err error) {
		if series, err = c.Scrape(address); err != nil {
			return err
		}
		for name, value := range want {
			if got, found := series[name]; !found || value >= 0 && got != value || value < 0 && got <= 0 {
				return fmt.Errorf("%s is %v (found: %t), want %v, among %q", name, got, found, value, slices.Sorted(maps.Keys(series)))
			}
		}
		return nil
	})
	return series
}

const above0 = -1

func TestTelemetryOfSeparateProcesses(t *testing.T) {
	t.Parallel()
	collector, marathon := harness.StartCollector(t), marathontest.Start(t)
	c, ports := startShop(t, harness.Options{
		Binary: binary, Split: true, TLS: true, Metrics: true, RegistryFlags: []string{"--marathon", marathon.URL},
		Env: []string{
			"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.GRPC, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc", "OTEL_BSP_SCHEDULE_DELAY=50",
			"OTEL_METRIC_EXPORT_INTERVAL=500", "RATTAN_LOG_LEVEL=debug",
		},
	})
	registry, renderer, agent := c.MetricsAddress("registry"), c.MetricsAddress("renderer"), c.MetricsAddress("agent")
	put := func(name, body string, headers ...string) (traceID string) {
		t.Helper()
		reply, _, err := c.Send(http.MethodPut, c.Gateway, "/v1/"+name, body, headers...)
		harness.Check(t, err)
		return reply.Get("Trace-Id")
	}
	const (
		called   = "gateway:PUT /v1/tasks/{id} > registry:PutTask"
		rendered = called + " > registry:commit > renderer:render"
		live     = rendered + " > renderer:deliver > agent-haproxy:apply"
	)

	t.Run("one trace leads from the caller to live", func(t *testing.T) {
		const id = "0af7651916cd43dd8448eb211c80319c"
		put("tasks/shop-0", task("shop-0", "shop", ports[1]), "traceparent", "00-"+id+"-b7ad6b7169203331-01")
		spans := awaitTrace(t, collector, id, called+" > validator:ValidateRecords", rendered+" > validator:ValidateSections", live)
		if applied := spanNamed(spans, "apply"); !harness.Attribute(applied.GetAttributes(), "rattan.live").GetBoolValue() {
			t.Errorf("the agent's span is %v", applied)
		}
		harness.Check(t, c.Answers("b", "shop.example.com", "/"))
		for _, p := range []*harness.Process{c.Server("registry"), c.Server("renderer"), c.Agent} {
			awaitOutput(t, p.Output, "trace_id="+id+" span_id=[0-9a-f]{16}")
		}
	})

	t.Run("merged changes keep their traces, and a stuck agent shows as lag", func(t *testing.T) {
		c.AwaitLive()
		resume := c.Agent.Pause()
		var ids []string
		for i := range 4 {
			ids = append(ids, put(fmt.Sprint("tasks/more-", i), task(fmt.Sprint("more-", i), "next", ports[0])))
			awaitTrace(t, collector, ids[i], rendered)
		}
		awaitSeries(t, c, renderer, map[string]float64{`rattan_agent_lag_seconds{target="groups/default"}`: above0, `rattan_agents{target="groups/default",state="updating"}`: 1})
		resume()
		for _, id := range ids {
			awaitTrace(t, collector, id, live)
		}
		last := awaitTrace(t, collector, ids[3], live)
		if merged := harness.Attribute(spanNamed(last, "deliver").GetAttributes(), "rattan.merged_changes").GetIntValue(); merged < 3 {
			t.Errorf("the last update merged %d changes", merged)
		}
		if links := spanNamed(last, "apply").GetLinks(); len(links) != 1 || !slices.Contains(ids[:2], hex.EncodeToString(links[0].GetTraceId())) {
			t.Errorf("the last change links to %v, and not to the first of its update", links)
		}
		awaitSeries(t, c, renderer, map[string]float64{
			`rattan_agent_lag_seconds{target="groups/default"}`: 0, `rattan_agents{target="groups/default",state="live"}`: 1,
			`rattan_propagation_seconds_count{target="groups/default"}`: above0,
		})
	})

	t.Run("an app on a spare backend has its own name", func(t *testing.T) {
		worker := c.HAProxy.Worker()
		c.Apply(app("fresh"), task("fresh-0", "fresh", ports[0]))
		for range 3 {
			harness.Check(t, c.Answers("a", "fresh.example.com", "/"))
		}
		harness.Check(t, c.Answers("404", "nobody.example.com", "/"))
		series := awaitSeries(t, c, agent, map[string]float64{
			`rattan_app_responses_total{app="/fresh",class="2xx"}`: 3, `rattan_app_tasks_up{app="/fresh"}`: 1, `rattan_app_sent_bytes_total{app="/fresh"}`: above0,
			`rattan_listener_responses_total{listener="http",class="4xx"}`: 1, `rattan_agent_connected{target="groups/default"}`: 1,
		})
		if c.HAProxy.Worker() != worker || strings.Contains(fmt.Sprint(series), "spare:") {
			t.Errorf("HAProxy was reloaded, or a spare shows in %v", series)
		}
		explained := awaitCLI(t, c, "up on 1 of 1", "explain", "fresh.example.com")
		contains(t, explained, "/fresh")
		lacks(t, explained, "spare:")
		c.CLI("", "delete", "app", "/next", "--force", "--wait")
		if series = awaitSeries(t, c, agent, nil); strings.Contains(fmt.Sprint(series), "/next") {
			t.Errorf("a deleted app shows in %v", series)
		}
	})

	t.Run("a reload has a span and a reason, and a rejection fails its trace", func(t *testing.T) {
		const group = "gateway:PUT /v1/groups/{id} > registry:PutProxyGroup > registry:commit > renderer:render > renderer:deliver > agent-haproxy:apply"
		listeners := func(second string) string {
			return fmt.Sprintf(`{"listeners": [{"name": "http", "bind": %q}, {"name": "second", "bind": %q}], "defaultAcl": {"hosts": ["{{.Env.SUBDOMAIN}}.example.com"]}}`, c.Proxy, second)
		}
		id := put("groups/default", listeners(c.Gateway))
		if span := spanNamed(awaitTrace(t, collector, id, group), "apply"); span.GetStatus().GetCode() != tracev1.Status_STATUS_CODE_ERROR {
			t.Errorf("the span of a rejected change is %v", span)
		}
		awaitOutput(t, c.Agent.Output, "the config is not live.*trace_id="+id)
		awaitSeries(t, c, agent, map[string]float64{`rattan_agent_rejected{target="groups/default"}`: 1})
		awaitTrace(t, collector, put("groups/default", listeners(c.IP+":18081")), group+" > agent-haproxy:reload")
		awaitSeries(t, c, agent, map[string]float64{`rattan_agent_reloads_total{target="groups/default",reason="config"}`: 1})
		awaitSeries(t, c, renderer, map[string]float64{`rattan_reloads_total{target="groups/default",reason="config"}`: 1, `rattan_reloads_total{target="groups/default",reason="spares"}`: 0})
	})

	t.Run("findings and a stale source", func(t *testing.T) {
		awaitSeries(t, c, registry, map[string]float64{`rattan_source_stale{source="marathon"}`: 0, `rattan_source_staleness_seconds{source="marathon"}`: 0})
		c.Apply(`{kind: App, id: /nameless}`)
		marathon.SetFault(marathontest.Fault{Status: http.StatusServiceUnavailable})
		marathon.DropStreams()
		awaitSeries(t, c, registry, map[string]float64{
			`rattan_findings{severity="warning"}`: 1, `rattan_records{kind="apps"}`: 3,
			`rattan_source_stale{source="marathon"}`: 1, `rattan_source_staleness_seconds{source="marathon"}`: above0,
		})
	})

	t.Run("the same metrics go over OTLP", func(t *testing.T) {
		harness.Eventually(t, func() error {
			times := collector.Metric("rattan-renderer", "rattan_propagation_seconds").GetHistogram().GetDataPoints()
			tasks := collector.Metric("rattan-agent-haproxy", "rattan_app_tasks_up").GetGauge().GetDataPoints()
			calls := collector.Metric("rattan-validator", "rattan_rpc_calls_total").GetSum()
			if len(times) != 1 || times[0].GetCount() == 0 || len(tasks) == 0 || harness.Attribute(tasks[0].GetAttributes(), "app").GetStringValue() != "/fresh" || !calls.GetIsMonotonic() {
				return fmt.Errorf("the collector has %v, %v and %v", times, tasks, calls)
			}
			return nil
		})
	})

	t.Run("metrics are behind the login", func(t *testing.T) {
		token := strings.TrimSpace(c.CLI("", "token", "create", "prometheus", "--role", "viewer"))
		curl := func(role string, flags ...string) string {
			flags = append(flags, "--silent", "--noproxy", "*", "--cacert", filepath.Join(c.PKI, "ca.pem"), "--write-out", "status %{http_code}", "https://"+c.MetricsAddress(role)+"/metrics")
			output, _ := exec.CommandContext(t.Context(), "curl", flags...).Output()
			return string(output)
		}
		for _, role := range []string{"gateway", "validator", "agent"} {
			contains(t, curl(role), "status 401")
			contains(t, curl(role, "--cert", filepath.Join(c.PKI, "agent.pem")), "status 403")
			if output := curl(role, "--oauth2-bearer", token); role == "agent" {
				contains(t, output, "status 401", "client certificate")
			} else {
				contains(t, output, "status 200", "rattan_login_certificate_expiry_timestamp_seconds ")
			}
		}
	})
}

func TestTelemetryOfOneProcessOverHTTP(t *testing.T) {
	t.Parallel()
	collector := harness.StartCollector(t)
	c, ports := startShop(t, harness.Options{Binary: binary, Env: []string{
		"OTEL_EXPORTER_OTLP_ENDPOINT=" + collector.HTTP, "OTEL_TRACES_SAMPLER=parentbased_always_off", "OTEL_SERVICE_NAME=edge", "OTEL_BSP_SCHEDULE_DELAY=3600000",
	}})
	const id = "4bf92f3577b34da6a3ce929d0e0e4736"
	c.Put("tasks/shop-1", task("shop-1", "shop", ports[0]))
	_, _, err := c.Send(http.MethodDelete, c.Gateway, "/v1/tasks/shop-0", "", "traceparent", "00-"+id+"-00f067aa0ba902b7-01")
	harness.Check(t, err)
	c.AwaitLive()
	_, _, _ = c.Send(http.MethodGet, c.Gateway, "/v1/made-up", "")
	awaitSeries(t, c, c.Gateway, map[string]float64{
		`rattan_propagation_seconds_count{target="groups/default"}`: above0, `rattan_findings{severity="error"}`: 0, `rattan_store_available`: 1,
		`rattan_http_requests_total{route="DELETE /v1/tasks/{id}",status="200"}`: 1, `rattan_http_requests_total{route="other",status="404"}`: 1,
	})

	// Nothing is due for a minute, so all that comes was sent at the stop.
	harness.Check(t, errors.Join(c.Agent.Stop(syscall.SIGTERM), c.Server("serve").Stop(syscall.SIGTERM)))
	awaitTrace(t, collector, id, "edge:DELETE /v1/tasks/{id} > edge:DeleteTask > edge:commit > edge:render > edge:deliver > edge:apply")
	if traces := collector.Traces(); len(traces) != 1 {
		t.Errorf("the sampler let %d traces through", len(traces))
	}
	if collector.Metric("edge", "rattan_propagation_seconds") == nil {
		t.Error("the metrics were not sent at the stop")
	}
	// A store that has noted a trace can be read again.
	c.Server("serve").Start()
	c.AwaitReady()
}
