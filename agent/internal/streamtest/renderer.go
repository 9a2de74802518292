// Package streamtest is a renderer for the agent's tests. It speaks the real stream, and serves
// whatever sections it is given.
package streamtest

import (
	"context"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/rattan-dev/rattan/internal/section"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

const sectionsPerPart = 500

// Renderer serves one target to one agent at a time.
type Renderer struct {
	rendererv1.UnimplementedRendererServiceServer

	mu       sync.Mutex
	sections section.Set
	revision int64
	withheld string
	report   *rendererv1.Report
	updates  int
	// touched holds the keys that have changed since the last update was sent.
	touched map[string]bool
	changed chan struct{}
}

// New returns a renderer with no sections.
func New() *Renderer { return &Renderer{changed: make(chan struct{}), touched: map[string]bool{}} }

// Register implements serving.Service.
func (r *Renderer) Register(registrar grpc.ServiceRegistrar) {
	rendererv1.RegisterRendererServiceServer(registrar, r)
}

// Run implements serving.Service.
func (r *Renderer) Run(ctx context.Context, ready func()) error {
	ready()
	<-ctx.Done()
	return nil
}

func (r *Renderer) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
	close(r.changed)
	r.changed = make(chan struct{})
}

// Publish removes some sections and puts others, as one revision.
func (r *Renderer) Publish(remove, put []*typesv1.Section) {
	r.change(func() {
		r.revision++
		for _, s := range remove {
			r.sections.Delete(s.GetKey())
		}
		for _, s := range put {
			r.sections.Put(s)
		}
		for _, s := range slices.Concat(remove, put) {
			r.touched[s.GetKey()] = true
		}
	})
}

// Withhold makes the renderer send nothing, until it is called with "".
func (r *Renderer) Withhold(reason string) { r.change(func() { r.withheld = reason }) }

// Updates counts the updates sent.
func (r *Renderer) Updates() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.updates
}

// Await returns the first report that meets a condition, or the last one and ctx's error.
// The condition is also given the current digest.
func (r *Renderer) Await(ctx context.Context, met func(report *rendererv1.Report, digest string) bool) (*rendererv1.Report, error) {
	for {
		r.mu.Lock()
		report, digest, changed := r.report, r.sections.Digest().String(), r.changed
		r.mu.Unlock()
		if report != nil && met(report, digest) {
			return report, nil
		}
		select {
		case <-ctx.Done():
			return report, ctx.Err()
		case <-changed:
		}
	}
}

// Forget drops the last report, which is of an agent that has stopped.
func (r *Renderer) Forget() { r.change(func() { r.report = nil }) }

// Subscribe implements the stream.
func (r *Renderer) Subscribe(stream rendererv1.RendererService_SubscribeServer) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	r.change(func() { r.report = request.GetHello().GetReport() })
	go func() {
		for request, err := stream.Recv(); err == nil; request, err = stream.Recv() {
			r.change(func() { r.report = request.GetReport() })
		}
	}()
	held, sequence := request.GetHello().GetReport().GetReceived().GetDigest(), int64(0)
	for greeted := false; ; greeted = true {
		var messages []*rendererv1.SubscribeResponse
		r.mu.Lock()
		changed := r.changed
		version := &rendererv1.Version{Digest: r.sections.Digest().String(), Position: &typesv1.Position{StoreId: "test", Epoch: 1, Revision: r.revision}}
		if !greeted {
			beat := &rendererv1.Heartbeat{Position: version.GetPosition(), Withheld: r.withheld}
			messages = append(messages, &rendererv1.SubscribeResponse{Message: &rendererv1.SubscribeResponse_Heartbeat{Heartbeat: beat}})
		}
		if stream.Context().Err() == nil && r.withheld == "" && held != version.GetDigest() && r.report.GetSequence() == sequence {
			held, sequence = version.GetDigest(), sequence+1
			messages = append(messages, r.update(sequence, version)...)
		}
		r.mu.Unlock()
		for _, message := range messages {
			if err := stream.Send(message); err != nil {
				return err
			}
		}
		select {
		case <-stream.Context().Done():
			return nil
		case <-changed:
		}
	}
}

// update is a snapshot if it is the first on its stream.
func (r *Renderer) update(sequence int64, version *rendererv1.Version) []*rendererv1.SubscribeResponse {
	r.updates++
	var sections []*typesv1.Section
	last := &rendererv1.Update{Complete: true}
	if sequence == 1 {
		sections, r.touched = slices.Collect(r.sections.All()), nil
	}
	for key := range r.touched {
		if s := r.sections.Get(key); s != nil {
			sections = append(sections, s)
		} else {
			last.RemovedKeys = append(last.RemovedKeys, key)
		}
	}
	r.touched = map[string]bool{}
	var parts []*rendererv1.Update
	for ; len(sections) > sectionsPerPart; sections = sections[sectionsPerPart:] {
		parts = append(parts, &rendererv1.Update{Sections: sections[:sectionsPerPart]})
	}
	last.Sections = sections
	var messages []*rendererv1.SubscribeResponse
	for _, part := range append(parts, last) {
		part.Sequence, part.Version, part.Snapshot = sequence, version, sequence == 1
		messages = append(messages, &rendererv1.SubscribeResponse{Message: &rendererv1.SubscribeResponse_Update{Update: part}})
	}
	return messages
}
