package stream

import (
	"fmt"
	"io/fs"
	"strings"
	"time"

	"github.com/rattan-dev/rattan/internal/binding"
	"github.com/rattan-dev/rattan/internal/section"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// receiver reads the messages of one stream.
type receiver struct {
	*Client
	parts []*rendererv1.Update
	// quietBeats counts the heartbeats in a row from a renderer that could have sent an update.
	quietBeats int
	// asked holds the newest questions until they are taken.
	asked chan []*rendererv1.Question
	// leave is nil if there is no other renderer. Impatience ends the stream.
	leave      func()
	impatience *time.Timer
	waiting    bool // impatience is running
}

// judge gives a renderer that has nothing for the agent a while to catch up, if there is another.
func (r *receiver) judge(useless bool) {
	switch useless = useless && r.leave != nil; {
	case useless && !r.waiting:
		r.impatience.Reset(r.patience)
	case !useless && r.waiting:
		r.impatience.Stop()
		r.patience = leastPatience
	}
	r.waiting = useless
}

func (r *receiver) handle(response *rendererv1.SubscribeResponse) error {
	if beat := response.GetHeartbeat(); beat != nil {
		r.heartbeat(beat)
	}
	if inspect := response.GetInspect(); inspect != nil {
		select {
		case <-r.asked:
		default:
		}
		r.asked <- inspect.GetQuestions()
	}
	part := response.GetUpdate()
	if part == nil {
		return nil
	}
	if len(r.parts) > 0 && r.parts[0].GetSequence() != part.GetSequence() {
		return fmt.Errorf("update %d began before update %d was complete", part.GetSequence(), r.parts[0].GetSequence())
	}
	r.parts = append(r.parts, part)
	if !part.GetComplete() {
		return nil
	}
	err := r.update(r.parts)
	r.parts = nil
	if err != nil {
		// The refusal ends with the next delivery, which may be no more than a confirmation.
		r.confirmed = false
		r.mu.Lock()
		r.refusal = err.Error()
		r.mu.Unlock()
	}
	return err
}

// heartbeat also works out when a stored version is current, which the renderer says by silence.
func (r *receiver) heartbeat(beat *rendererv1.Heartbeat) {
	if reason := beat.GetWithheld(); reason != r.withheld {
		if r.withheld = reason; reason != "" {
			r.cfg.Log.Warn("the renderer is sending no config", "reason", reason)
		}
	}
	at, have := beat.GetPosition(), r.received.GetPosition()
	useless := at == nil || r.admit(at) != nil
	r.judge(useless)
	if r.confirmed || r.wantSnapshot || r.received.GetDigest() == "" || len(r.parts) > 0 || r.withheld != "" || useless {
		r.quietBeats = 0
		return
	}
	// If the store has moved on, an update may follow the first heartbeat.
	if r.quietBeats++; r.quietBeats > 1 || section.SameHistory(at, have) && at.GetRevision() == have.GetRevision() {
		r.deliver(r.received, 0, nil)
	}
}

// admit refuses a position in another store, or behind the agent's own.
func (r *receiver) admit(at *typesv1.Position) error {
	have := r.received.GetPosition()
	switch bound := r.boundStore(); {
	case bound != "" && bound != at.GetStoreId():
		return binding.Refusal("agent", bound, at.GetStoreId())
	case section.Older(at, have):
		return fmt.Errorf("the renderer sent revision %d of epoch %d, and the agent already has revision %d of epoch %d",
			at.GetRevision(), at.GetEpoch(), have.GetRevision(), have.GetEpoch())
	}
	return nil
}

// moveOn has the next stream prefer another renderer.
func (r *receiver) moveOn() {
	if r.leave != nil {
		r.leave()
	}
}

// update takes a whole update or none of it.
func (r *receiver) update(parts []*rendererv1.Update) error {
	last := parts[len(parts)-1]
	version := last.GetVersion()
	if err := r.admit(version.GetPosition()); err != nil {
		r.moveOn()
		return err
	}
	next := &section.Set{}
	if !parts[0].GetSnapshot() {
		next = r.sections.Copy()
	}
	var changed []string
	for _, part := range parts {
		for _, key := range part.GetRemovedKeys() {
			next.Delete(key)
			changed = append(changed, key)
		}
	}
	for _, s := range join(parts) {
		if err := r.checkFile(s.GetFile()); err != nil {
			return fmt.Errorf("section %q: %w", s.GetKey(), err)
		}
		if held := r.sections.Get(s.GetKey()); section.Same(held, s) {
			s = held // so that a snapshot does not double the memory in use
		} else {
			changed = append(changed, s.GetKey())
		}
		next.Put(s)
	}
	if digest := next.Digest().String(); digest != version.GetDigest() {
		r.wantSnapshot = true
		return fmt.Errorf("the update leads to digest %s, not %s; asking for a snapshot", digest, version.GetDigest())
	}
	if parts[0].GetSnapshot() {
		changed = append(changed, missing(r.sections, next)...)
	}
	r.sections, r.wantSnapshot = next, false
	r.beginTraces(last)
	r.deliver(version, last.GetSequence(), changed)
	return nil
}

func (r *receiver) checkFile(name string) error {
	if !fs.ValidPath(name) || name == "." || strings.ContainsAny(name, "\\\x00") {
		return fmt.Errorf("%q is not a file inside the agent's directory", name)
	}
	if top, _, _ := strings.Cut(name, "/"); top == OwnDir {
		return fmt.Errorf("%q is among the agent's own files", name)
	}
	return r.cfg.CheckFile(name)
}

func (r *receiver) deliver(version *rendererv1.Version, sequence int64, changed []string) {
	r.confirmed = true
	r.mu.Lock()
	r.serial++
	r.received, r.sequence, r.refusal, r.latest = version, sequence, "", r.sections.Copy()
	for _, key := range changed {
		r.changed[key] = true
	}
	r.mu.Unlock()
	signal(r.arrived)
}

// join returns the sections of an update, with those that were cut in pieces made whole.
func join(parts []*rendererv1.Update) []*typesv1.Section {
	var pieces, whole []*typesv1.Section
	for _, part := range parts {
		pieces = append(pieces, part.GetSections()...)
	}
	var texts []string
	for i, piece := range pieces {
		texts = append(texts, piece.GetText())
		if i+1 == len(pieces) || pieces[i+1].GetKey() != piece.GetKey() {
			piece.Text, texts = strings.Join(texts, ""), texts[:0]
			whole = append(whole, piece)
		}
	}
	return whole
}

// missing returns the keys that from has and in lacks.
func missing(from, in *section.Set) []string {
	var keys []string
	for s := range from.All() {
		if in.Get(s.GetKey()) == nil {
			keys = append(keys, s.GetKey())
		}
	}
	return keys
}
