package pipeline

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/section"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
	"github.com/rattan-dev/rattan/services/renderer/internal/feed"
)

const callDeadline = 2 * time.Minute

// verdict is what becomes of one pending section.
type verdict struct {
	target, key string
	section     *typesv1.Section // nil if it is removed
	hold        *registryv1.Hold // nil unless it failed its check
}

// check has the validator judge each pending section that differs from what is served.
func (p *Pipeline) check(ctx context.Context) ([]verdict, error) {
	var verdicts, unchecked []verdict
	for name, t := range p.targets {
		for key, s := range t.pending {
			v := verdict{target: name, key: key, section: s}
			if s == nil || section.Same(s, t.served.Get(key)) {
				verdicts = append(verdicts, v)
			} else {
				unchecked = append(unchecked, v)
			}
		}
	}
	sections := make([]*typesv1.Section, len(unchecked))
	for i, v := range unchecked {
		sections[i] = v.section
	}
	failures, err := p.validate(ctx, sections)
	if err != nil {
		return nil, err
	}
	lastGood, err := p.lastGoodForms(ctx, unchecked, failures)
	if err != nil {
		return nil, err
	}
	for i, findings := range failures {
		v := &unchecked[i]
		v.hold = holdFor(*v, haproxycfg.WithPolicyOf(lastGood[i], v.section, p.targets[v.target].has), findings)
	}
	return append(verdicts, unchecked...), nil
}

// has reports whether a section is served once those that are pending have passed.
func (t *target) has(key string) bool {
	if s, pending := t.pending[key]; pending {
		return s != nil
	}
	return t.served.Get(key) != nil
}

// validate returns the findings of the sections that fail, by their index.
func (p *Pipeline) validate(ctx context.Context, sections []*typesv1.Section) (map[int][]*typesv1.Finding, error) {
	failures, offset := map[int][]*typesv1.Finding{}, 0
	for chunk := range serving.MessageChunks(sections) {
		callCtx, cancel := context.WithTimeout(ctx, callDeadline)
		response, err := p.validator.ValidateSections(callCtx, &validatorv1.ValidateSectionsRequest{Sections: chunk})
		cancel()
		if err != nil {
			return nil, fmt.Errorf("the validator does not answer: %s", status.Convert(err).Message())
		}
		for _, result := range response.GetResults() {
			if finding.HasError(result.GetFindings()) {
				failures[offset+int(result.GetIndex())] = result.GetFindings()
			} else {
				p.log.WarnContext(ctx, "a section is served with a finding", "finding", finding.Describe(result.GetFindings()[0]))
			}
		}
		offset += len(chunk)
	}
	return failures, nil
}

// lastGoodForms returns what to serve in place of each failing section, by its index. The
// registry's form wins over this renderer's memory, so that replicas and restarts agree. It was
// stored by whoever called, so it must be of the same kind of section, and pass its own check.
func (p *Pipeline) lastGoodForms(ctx context.Context, verdicts []verdict, failures map[int][]*typesv1.Finding) (map[int]*typesv1.Section, error) {
	forms := map[int]*typesv1.Section{}
	var stored []*typesv1.Section
	var indexes []int
	for i := range failures {
		v := verdicts[i]
		forms[i] = p.targets[v.target].served.Get(v.key)
		form := p.holds[record.HoldID(v.target, v.key)].GetLastGood()
		if form == nil && forms[i] == nil {
			// A stable target that is new has only the group's to go by.
			form = p.holds[record.HoldID(feed.Newest(v.target), v.key)].GetLastGood()
		}
		if form.GetKey() == v.key && form.GetFile() == v.section.GetFile() && form.GetFacts().GetTypeUrl() == v.section.GetFacts().GetTypeUrl() {
			stored, indexes = append(stored, form), append(indexes, i)
		}
	}
	refused, err := p.validate(ctx, stored)
	for j, form := range stored {
		if refused[j] == nil {
			forms[indexes[j]] = form
		}
	}
	return forms, err
}

func holdFor(v verdict, lastGood *typesv1.Section, findings []*typesv1.Finding) *registryv1.Hold {
	hold := &registryv1.Hold{Id: record.HoldID(v.target, v.key), Target: v.target, Key: v.key, Record: v.section.GetRecord(), LastGood: lastGood}
	outcome := "is left out"
	if hold.GetLastGood() != nil {
		outcome = "keeps its last good form"
	}
	if closed := haproxycfg.Closed(v.section); closed != nil {
		hold.LastGood, outcome = closed, "answers 503, since it is restricted,"
	}
	for _, f := range findings {
		f.Record = hold.GetRecord()
	}
	held := finding.SectionHeld.Error(finding.At{Record: hold.GetRecord()},
		fmt.Sprintf("what this renders to failed its check, and %s in %s", outcome, v.target), "correct what the other findings name; rattan render shows what is served")
	hold.Findings = append(findings, held) //nolint:gocritic // The response is ours.
	return hold
}

// setHold takes in a hold as the registry has it, or its absence.
func (p *Pipeline) setHold(id string, hold *registryv1.Hold) {
	old := p.holds[id]
	if proto.Equal(old, hold) {
		return
	}
	about := hold
	if p.holds[id] = hold; hold == nil {
		delete(p.holds, id)
		about = old
	}
	// A section that fails here is judged again, to take up that form or to store its own.
	if t := p.targets[about.GetTarget()]; t != nil && t.failing[about.GetKey()] != nil {
		if _, newer := t.pending[about.GetKey()]; !newer {
			t.pending[about.GetKey()] = t.failing[about.GetKey()]
		}
	}
}

// storeHolds makes the registry's holds match the verdicts. It runs before they are published,
// so no last good form lives only in this process.
func (p *Pipeline) storeHolds(ctx context.Context, verdicts []verdict) error {
	var holds []*registryv1.Hold
	released := p.orphanedHolds()
	for _, v := range verdicts {
		switch {
		case v.hold != nil:
			if !proto.Equal(v.hold, p.holds[v.hold.GetId()]) {
				holds = append(holds, v.hold)
			}
		case len(p.holds) > 0:
			if id := record.HoldID(v.target, v.key); p.holds[id] != nil {
				released = append(released, id)
			}
		}
	}
	for chunk := range serving.MessageChunks(holds) {
		if err := p.callHold(ctx, &registryv1.HoldSectionsRequest{Holds: chunk}); err != nil {
			return err
		}
		p.log.WarnContext(ctx, "sections failed their check", "count", len(chunk), "first", finding.Describe(chunk[0].GetFindings()[0]))
		for _, hold := range chunk {
			p.holds[hold.GetId()] = hold
		}
	}
	for chunk := range serving.TextChunks(released) {
		if err := p.callHold(ctx, &registryv1.HoldSectionsRequest{Releases: chunk}); err != nil {
			return err
		}
		for _, id := range chunk {
			delete(p.holds, id)
		}
	}
	p.sweep = false
	return nil
}

// orphanedHolds returns the holds on sections that went while this renderer was not watching,
// or with their whole target.
func (p *Pipeline) orphanedHolds() (ids []string) {
	if !p.sweep {
		return nil
	}
	for id, hold := range p.holds {
		t := p.targets[hold.GetTarget()]
		if t == nil {
			ids = append(ids, id)
		} else if _, pending := t.pending[hold.GetKey()]; !pending && t.failing[hold.GetKey()] == nil && t.template == nil {
			ids = append(ids, id)
		}
	}
	return ids
}

func (p *Pipeline) callHold(ctx context.Context, request *registryv1.HoldSectionsRequest) error {
	ctx, cancel := context.WithTimeout(ctx, callDeadline)
	defer cancel()
	if _, err := p.registry.HoldSections(ctx, request); err != nil {
		return fmt.Errorf("the registry does not store last good forms: %s", status.Convert(err).Message())
	}
	return nil
}
