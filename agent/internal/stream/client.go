// Package stream follows a target's sections from a renderer and keeps them on disk. It knows
// nothing of the program that they configure.
package stream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/section"
	"github.com/rattan-dev/rattan/internal/serving"
	"github.com/rattan-dev/rattan/internal/telemetry"
	"github.com/rattan-dev/rattan/internal/version"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	zookeeperv1 "github.com/rattan-dev/rattan/proto/rattan/zookeeper/v1"
)

const (
	// silenceLimit is three missed heartbeats.
	silenceLimit = 35 * time.Second
	// healthyPeriod is how long a stream must last for the backoff to start over.
	healthyPeriod = 10 * time.Second
	// Patience with a useless renderer doubles each time, in case all of them are.
	leastPatience = time.Second
	mostPatience  = 30 * time.Second

	// The limits of a Report's fields.
	maxRejection = 8192
	maxReason    = 1024
	maxProgram   = 255
	maxFindings  = 100
)

var (
	errSilent  = errors.New("the renderer has gone silent")
	errUseless = errors.New("the renderer is behind the agent, or on another store")
)

// Config says who follows what.
type Config struct {
	AgentID, Target string
	// Rebind, if not empty, is the id of the store to follow, whichever the agent followed before.
	Rebind string
	// CheckFile refuses the names of files that the driver keeps for itself.
	CheckFile func(name string) error
	// Inspect, if set, returns a backend's servers as an Inspection has them. It has a goroutine of its own.
	Inspect func(ctx context.Context, backend string) (map[string]string, error)
	Log     *slog.Logger
}

// Delivery is all that has arrived since the driver last looked.
type Delivery struct {
	// Serial goes back in the Status that answers this delivery.
	Serial   int64
	Version  *rendererv1.Version
	Sections *section.Set
	// Changed holds the keys of sections that are new, different or gone. It is empty if the
	// renderer has only confirmed that what the agent holds is current.
	Changed map[string]bool
}

// Status is the driver's part of a report.
type Status struct {
	// Serial is that of the last delivery that is live or rejected; 0 before the first.
	Serial           int64
	Live             *rendererv1.Version
	Rejection        string
	Findings         []*typesv1.Finding
	Program          string
	Reloads, Repairs int64
	ReloadReason     string
	Member           *zookeeperv1.State
	reloadsByReason  map[string]int64
}

// Client keeps one stream open. Neither it nor its driver ever waits for the other.
type Client struct {
	cfg       Config
	renderer  rendererv1.RendererServiceClient
	arrived   chan struct{}
	reported  chan struct{}
	connected atomic.Bool

	// These belong to Run.
	sections     *section.Set
	confirmed    bool
	wantSnapshot bool
	withheld     string
	patience     time.Duration
	telemetry    *telemetry.Telemetry

	mu       sync.Mutex
	received *rendererv1.Version
	refusal  string // why the last update was not even received
	serial   int64
	sequence int64 // of the last update on this stream
	changed  map[string]bool
	latest   *section.Set // nil once taken
	status   Status
	applying []applying

	inspections []*rendererv1.Inspection
}

// NewClient returns a client that starts from a stored state.
func NewClient(cfg Config, renderer grpc.ClientConnInterface, state State) *Client {
	return &Client{
		cfg: cfg, renderer: rendererv1.NewRendererServiceClient(renderer),
		arrived: make(chan struct{}, 1), reported: make(chan struct{}, 1),
		sections: state.Sections.Copy(), received: state.Received, patience: leastPatience,
		changed: map[string]bool{}, status: Status{Live: state.Live},
	}
}

// Arrived signals that Take has something.
func (c *Client) Arrived() <-chan struct{} { return c.arrived }

// Take returns what has arrived, if anything has.
func (c *Client) Take() (Delivery, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest == nil {
		return Delivery{}, false
	}
	delivery := Delivery{Serial: c.serial, Version: c.received, Sections: c.latest, Changed: c.changed}
	c.latest, c.changed = nil, map[string]bool{}
	return delivery, true
}

// Report has the renderer told of a status, unless it knows it already.
func (c *Client) Report(status Status) {
	c.mu.Lock()
	c.endTraces(status)
	c.status = status
	c.mu.Unlock()
	signal(c.reported)
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// Run follows the renderer until ctx ends.
func (c *Client) Run(ctx context.Context) {
	c.telemetry = telemetry.From(ctx)
	c.telemetry.Collect(telemetry.Agent, c.readMetrics)
	delay := &backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, MaxInterval: 700 * time.Millisecond,
		Multiplier: 2, RandomizationFactor: 0.5,
	}
	logged := ""
	for {
		start := time.Now()
		err := c.follow(ctx)
		c.connected.Store(false)
		if ctx.Err() != nil {
			return
		}
		if time.Since(start) >= healthyPeriod {
			delay.Reset()
			logged = ""
		}
		if err.Error() != logged {
			logged = err.Error()
			c.cfg.Log.Warn("no stream from the renderer; keeping the last config and trying again", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(delay.NextBackOff()):
		}
	}
}

// follow runs one stream, and returns why it ended.
func (c *Client) follow(ctx context.Context) error {
	var sender sync.WaitGroup
	defer sender.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(silenceLimit, func() { cancel(errSilent) })
	defer watchdog.Stop()

	stream, err := c.renderer.Subscribe(ctx)
	if err != nil {
		return fmt.Errorf("subscribe: %w", err)
	}
	c.mu.Lock()
	c.sequence = 0
	c.mu.Unlock()
	first, _ := c.report()
	if c.wantSnapshot {
		first.Received = nil
	}
	hello := &rendererv1.Hello{AgentId: c.cfg.AgentID, Target: c.cfg.Target, Version: version.String(), Report: first, StoreId: c.boundStore()}
	sender.Go(func() { c.send(ctx, stream, hello) })

	asked := make(chan []*rendererv1.Question, 1)
	sender.Go(func() { c.answerQuestions(ctx, asked) })

	receiver := receiver{Client: c, asked: asked, leave: serving.Leaver(stream), impatience: time.AfterFunc(mostPatience, func() { cancel(errUseless) })}
	receiver.impatience.Stop()
	defer receiver.impatience.Stop()
	for {
		response, err := stream.Recv()
		if err != nil {
			// Whatever ended the stream, another renderer is as good, and that spreads the agents.
			receiver.moveOn()
			switch cause := context.Cause(ctx); {
			case errors.Is(cause, errUseless):
				c.patience = min(2*c.patience, mostPatience)
				return cause
			case errors.Is(cause, errSilent):
				return cause
			}
			return fmt.Errorf("receive: %w", err)
		}
		watchdog.Reset(silenceLimit)
		c.connected.Store(true)
		if err := receiver.handle(response); err != nil {
			return err
		}
	}
}

// boundStore is the id of the only store that the agent takes files from, or "" before the first.
func (c *Client) boundStore() string {
	return cmp.Or(c.cfg.Rebind, c.received.GetPosition().GetStoreId())
}

// send ends at the first error, whose cause Recv returns.
func (c *Client) send(ctx context.Context, stream rendererv1.RendererService_SubscribeClient, hello *rendererv1.Hello) {
	last := hello.GetReport()
	err := stream.Send(&rendererv1.SubscribeRequest{Message: &rendererv1.SubscribeRequest_Hello{Hello: hello}})
	for err == nil {
		select {
		case <-ctx.Done():
			return
		case <-c.reported:
		}
		report, answered := c.report()
		if last.GetReceived() == nil && report.GetSequence() == 0 {
			// A snapshot was asked for, and has yet to come.
			report.Received = nil
		}
		if answered && !proto.Equal(report, last) {
			last = report
			err = stream.Send(&rendererv1.SubscribeRequest{Message: &rendererv1.SubscribeRequest_Report{Report: report}})
		}
	}
}

// report also says whether the driver has answered all that was delivered.
func (c *Client) report() (report *rendererv1.Report, answered bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	status := c.status
	answered = status.Serial == c.serial
	if c.refusal != "" || !answered {
		status.Rejection = c.refusal
	}
	return &rendererv1.Report{
		Sequence: c.sequence, Received: c.received, Live: status.Live,
		Rejection: clip(status.Rejection, maxRejection),
		Findings:  status.Findings[:min(len(status.Findings), maxFindings)],
		Program:   clip(status.Program, maxProgram),
		Reloads:   status.Reloads, ReloadReason: clip(status.ReloadReason, maxReason), Repairs: status.Repairs,
		Member: status.Member, Inspections: c.inspections, ReloadsByReason: status.reloadsByReason,
	}, answered
}

// clip makes a text valid UTF-8 of at most limit bytes.
func clip(text string, limit int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
