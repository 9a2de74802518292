package routing

import (
	"fmt"
	"iter"
	"path"
	"slices"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// FieldError says which field of a default ACL could not be parsed or filled in.
type FieldError struct {
	Field string // as in a finding: "defaultAcl.hosts[0]"
	Err   error
}

func (e *FieldError) Error() string { return e.Field + ": " + e.Err.Error() }
func (e *FieldError) Unwrap() error { return e.Err }

// DefaultAcl is a group's default ACL, ready to be filled in for apps.
type DefaultAcl struct {
	group      *registryv1.ProxyGroup
	hosts      []*pattern
	paths      []*pattern
	expression []*pattern // none or one
}

// ParseDefaultAcl prepares the default ACL of a group that has one. Errors are *FieldError.
func ParseDefaultAcl(group *registryv1.ProxyGroup) (*DefaultAcl, error) {
	spec := group.GetDefaultAcl()
	d := &DefaultAcl{group: group}
	var err error
	if d.hosts, err = parsePatterns("defaultAcl.hosts", spec.GetHosts(), CheckHost); err != nil {
		return nil, err
	}
	if d.paths, err = parsePatterns("defaultAcl.paths", spec.GetPaths(), CheckPath); err != nil {
		return nil, err
	}
	if spec.GetExpression() != "" {
		// The validator judges expressions: a sample when the group is written, each one when rendered.
		p, err := parsePattern("defaultAcl.expression", spec.GetExpression(), func(string) error { return nil })
		if err != nil {
			return nil, err
		}
		d.expression = []*pattern{p}
	}
	return d, nil
}

func parsePatterns(field string, texts []string, check func(string) error) ([]*pattern, error) {
	var patterns []*pattern
	for i, text := range texts {
		p, err := parsePattern(fmt.Sprintf("%s[%d]", field, i), text, check)
		if err != nil {
			return nil, err
		}
		patterns = append(patterns, p)
	}
	return patterns, nil
}

// For derives the ACL of an app. Errors are *FieldError, around a *MissingValueError where the
// app lacks a value.
func (d *DefaultAcl) For(app *registryv1.App) (*registryv1.Acl, error) {
	data := patternData{Id: app.GetId(), Name: path.Base(app.GetId()), Env: app.GetEnv(), Labels: app.GetLabels()}
	acl := &registryv1.Acl{
		Id:        record.DefaultAclID(d.group.GetId(), app.GetId()),
		App:       app.GetId(),
		Port:      d.group.GetDefaultAcl().GetPort(),
		Groups:    []string{d.group.GetId()},
		Listeners: d.group.GetDefaultAcl().GetListeners(),
		Origin:    registryv1.Acl_ORIGIN_DEFAULT,
		Policy:    d.group.GetDefaultAcl().GetPolicy(),
	}
	var err error
	if acl.Hosts, err = fillAll(d.hosts, data); err != nil {
		return nil, err
	}
	if acl.Paths, err = fillAll(d.paths, data); err != nil {
		return nil, err
	}
	for _, p := range d.expression {
		if acl.Expression, err = p.fill(data); err != nil {
			return nil, err
		}
	}
	if faults := CheckPolicy(acl); len(faults) > 0 {
		return nil, &FieldError{Field: "defaultAcl." + faults[0].Field, Err: faults[0].Err}
	}
	return acl, nil
}

// Keys yields, perhaps more than once, each text that the templates may use as a key of Env or Labels.
func (d *DefaultAcl) Keys() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, p := range slices.Concat(d.hosts, d.paths, d.expression) {
			for key := range p.keys {
				if !yield(key) {
					return
				}
			}
		}
	}
}

// Sample derives the ACL of the app "/sample", which has this value for every key that is asked for.
func (d *DefaultAcl) Sample(value string) (*registryv1.Acl, error) {
	values := map[string]string{}
	for key := range d.Keys() {
		values[key] = value
	}
	return d.For(&registryv1.App{Id: "/sample", Env: values, Labels: values})
}

func fillAll(patterns []*pattern, data patternData) ([]string, error) {
	var texts []string
	for _, p := range patterns {
		text, err := p.fill(data)
		if err != nil {
			return nil, err
		}
		texts = append(texts, text)
	}
	return texts, nil
}
