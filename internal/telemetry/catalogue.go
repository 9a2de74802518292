package telemetry

// Kind is the type of a metric, as Prometheus names it.
type Kind string

// The kinds of metric.
const (
	Counter   Kind = "counter"
	Gauge     Kind = "gauge"
	Histogram Kind = "histogram"
)

// Part is the part of Rattan that has a metric.
type Part string

// The parts that have metrics.
const (
	Process   Part = "every process"
	Server    Part = "registry, renderer, validator"
	Gateway   Part = "gateway"
	Registry  Part = "registry"
	Renderer  Part = "renderer"
	Agent     Part = "agent"
	HAProxy   Part = "HAProxy's agent"
	ZooKeeper Part = "ZooKeeper's agent"
)

// Metric is one of the constants below.
type Metric int

// Each has a row in Catalogue.
const (
	Propagation Metric = iota
	AgentLag
	Agents
	Reloads
	FleetFindings
	RendererStalled
	RendererRevision
	RenderDuration

	Findings
	FindingsByCode
	Records
	StoreRevision
	StoreAvailable
	SourceStale
	SourceStaleness
	SourceApps
	SourceHeldApps
	CertificateExpiry

	AgentConnected
	AgentRejected
	AgentRevision
	AgentReloads
	AgentRepairs
	AgentFindings
	ZooKeeperMode

	HAProxyUp
	AppResponses
	AppSessions
	AppOpenSessions
	AppQueued
	AppReceived
	AppSent
	AppTasksUp
	ListenerResponses
	ListenerOpenSessions

	RPCs
	RPCDuration
	HTTPRequests

	BuildInfo
	LoginExpiry
	ProcessStart
	ProcessCPU
	ProcessMemory
	ProcessGoroutines
)

// Description says what a metric is. Its name is the same at /metrics and over OTLP.
type Description struct {
	Name   string
	Kind   Kind
	Part   Part
	Labels []string
	Help   string
}

// Catalogue describes every metric. No label has a value that a request can make up.
var Catalogue = [...]Description{
	Propagation:      {"rattan_propagation_seconds", Histogram, Renderer, []string{"target"}, "Time from storing a change to an agent's word that it is live. An update that merges changes counts once, by its oldest."},
	AgentLag:         {"rattan_agent_lag_seconds", Gauge, Renderer, []string{"target"}, "Age of the oldest change that an agent of this renderer was sent and does not run yet."},
	Agents:           {"rattan_agents", Gauge, Renderer, []string{"target", "state"}, "Agents of this renderer."},
	Reloads:          {"rattan_reloads_total", Counter, Renderer, []string{"target", "reason"}, "Reloads that agents reported to this renderer."},
	FleetFindings:    {"rattan_fleet_findings", Gauge, Renderer, []string{"target"}, "Findings that connected agents have about their hosts."},
	RendererStalled:  {"rattan_renderer_stalled", Gauge, Renderer, nil, "1 while the renderer cannot follow the registry or reach a validator."},
	RendererRevision: {"rattan_renderer_revision", Gauge, Renderer, nil, "The newest revision that has been rendered."},
	RenderDuration:   {"rattan_render_duration_seconds", Histogram, Renderer, nil, "Time to render and check the changes of one pass."},

	Findings:          {"rattan_findings", Gauge, Registry, []string{"severity"}, "Findings on stored records."},
	FindingsByCode:    {"rattan_findings_by_code", Gauge, Registry, []string{"kind", "code", "severity"}, "The same, by kind of record and code."},
	Records:           {"rattan_records", Gauge, Registry, []string{"kind"}, "Stored records."},
	StoreRevision:     {"rattan_store_revision", Gauge, Registry, nil, "The newest revision that this registry knows."},
	StoreAvailable:    {"rattan_store_available", Gauge, Registry, nil, "1 while this registry is in touch with its store."},
	SourceStale:       {"rattan_source_stale", Gauge, Registry, []string{"source"}, "1 while a source cannot be read, or has not been yet."},
	SourceStaleness:   {"rattan_source_staleness_seconds", Gauge, Registry, []string{"source"}, "0 while a source is current; otherwise the time since it was last read, or since the start."},
	SourceApps:        {"rattan_source_apps", Gauge, Registry, []string{"source"}, "Apps that a source has in the registry."},
	SourceHeldApps:    {"rattan_source_held_apps", Gauge, Registry, []string{"source"}, "Apps that a source has lost, and whose removal awaits a confirmation."},
	CertificateExpiry: {"rattan_certificate_expiry_timestamp_seconds", Gauge, Registry, []string{"certificate"}, "When a stored certificate expires."},

	AgentConnected: {"rattan_agent_connected", Gauge, Agent, []string{"target"}, "1 while the agent has a stream from a renderer."},
	AgentRejected:  {"rattan_agent_rejected", Gauge, Agent, []string{"target"}, "1 while the agent cannot make its newest version live."},
	AgentRevision:  {"rattan_agent_live_revision", Gauge, Agent, []string{"target"}, "The revision of the last version that went live."},
	AgentReloads:   {"rattan_agent_reloads_total", Counter, Agent, []string{"target", "reason"}, "Reloads by this agent."},
	AgentRepairs:   {"rattan_agent_repairs_total", Counter, Agent, []string{"target"}, "Times that the agent found its program or files altered, and repaired them."},
	AgentFindings:  {"rattan_agent_findings", Gauge, Agent, []string{"target", "code", "severity"}, "Findings about the agent's host."},
	ZooKeeperMode:  {"rattan_zookeeper_mode", Gauge, ZooKeeper, []string{"target", "mode"}, "1 for the mode that the agent's server is in, and 0 for the others."},

	HAProxyUp:            {"rattan_haproxy_up", Gauge, HAProxy, []string{"target"}, "1 if HAProxy answered this reading."},
	AppResponses:         {"rattan_app_responses_total", Counter, HAProxy, []string{"app", "class"}, "HTTP responses for an app, by class of status."},
	AppSessions:          {"rattan_app_sessions_total", Counter, HAProxy, []string{"app"}, "Requests and TCP connections that were routed to an app."},
	AppOpenSessions:      {"rattan_app_open_sessions", Gauge, HAProxy, []string{"app"}, "Those that are under way."},
	AppQueued:            {"rattan_app_queued_sessions", Gauge, HAProxy, []string{"app"}, "Those that wait for a task."},
	AppReceived:          {"rattan_app_received_bytes_total", Counter, HAProxy, []string{"app"}, "Bytes from an app's clients."},
	AppSent:              {"rattan_app_sent_bytes_total", Counter, HAProxy, []string{"app"}, "Bytes to an app's clients."},
	AppTasksUp:           {"rattan_app_tasks_up", Gauge, HAProxy, []string{"app"}, "Tasks that HAProxy would send traffic to, on the app's port that has fewest."},
	ListenerResponses:    {"rattan_listener_responses_total", Counter, HAProxy, []string{"listener", "class"}, "HTTP responses on a listener, those for no route among them."},
	ListenerOpenSessions: {"rattan_listener_open_connections", Gauge, HAProxy, []string{"listener"}, "Open connections of a listener."},

	RPCs:         {"rattan_rpc_calls_total", Counter, Server, []string{"method", "code"}, "gRPC calls that were admitted and have been answered. Streams of replies do not count."},
	RPCDuration:  {"rattan_rpc_duration_seconds", Histogram, Server, []string{"method"}, "Time to answer them."},
	HTTPRequests: {"rattan_http_requests_total", Counter, Gateway, []string{"route", "status"}, "Requests to the REST API and to Bamboo's."},

	BuildInfo:         {"rattan_build_info", Gauge, Process, []string{"version", "go_version"}, "Always 1."},
	LoginExpiry:       {"rattan_login_certificate_expiry_timestamp_seconds", Gauge, Process, nil, "When the certificate in --tls-cert expires."},
	ProcessStart:      {"rattan_process_start_time_seconds", Gauge, Process, nil, "When the process started."},
	ProcessCPU:        {"rattan_process_cpu_seconds_total", Counter, Process, nil, "CPU time of the process, without the programs that it runs."},
	ProcessMemory:     {"rattan_process_memory_bytes", Gauge, Process, nil, "Memory that Go holds for the process."},
	ProcessGoroutines: {"rattan_process_goroutines", Gauge, Process, nil, "Goroutines."},
}

// Bounds are the upper ends, in seconds, of the buckets of every histogram.
var Bounds = [...]float64{0.0005, 0.001, 0.0025, 0.005, 0.01, 0.02, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120}

// The values of the label "reason".
const (
	ReloadConfig   = "config"
	ReloadTemplate = "template"
	ReloadBackend  = "backend"
	ReloadSpares   = "spares"
	ReloadSize     = "size"
	ReloadRefused  = "refused"
	ReloadDrift    = "drift"
)

// ReloadReasons lists them.
var ReloadReasons = [...]string{ReloadConfig, ReloadTemplate, ReloadBackend, ReloadSpares, ReloadSize, ReloadRefused, ReloadDrift}
