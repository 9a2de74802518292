// Package secret keeps values that look like credentials out of replies.
package secret

import (
	"maps"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/credential"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/section"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// Mask stands for a value in replies. In a write it means: keep what is stored.
const Mask = routing.Mask

// Hide returns a record as replies show it. It does not alter m.
func Hide(m record.Message) record.Message {
	if token, ok := m.(*registryv1.Token); ok {
		return record.Without(token, "hash")
	}
	if certificate, ok := m.(*registryv1.Certificate); ok {
		certificate = record.Shallow(certificate)
		certificate.Key = Mask
		return certificate
	}
	if hold, ok := m.(*registryv1.Hold); ok {
		// A member's last good zoo.cfg has its passwords.
		if strings.HasPrefix(hold.GetTarget(), record.Ensembles.Name("").String()) || section.IsSecret(hold.GetLastGood()) {
			hold = record.Without(hold, "last_good")
		}
		return record.Without(hold, "kept")
	}
	if roll, ok := m.(*registryv1.Roll); ok {
		return &registryv1.Roll{Id: roll.GetId(), Serial: roll.GetSerial()}
	}
	if acl, ok := m.(*registryv1.Acl); ok {
		return hideUsers(withPolicy(acl, hideHeaders(acl.GetPolicy())))
	}
	if group, ok := m.(*registryv1.ProxyGroup); ok {
		return withDefaultPolicy(group, hideHeaders(group.GetDefaultAcl().GetPolicy()))
	}
	if ensemble, ok := m.(*registryv1.Ensemble); ok {
		return hideSettings(ensemble)
	}
	app, ok := m.(*registryv1.App)
	if !ok {
		return m
	}
	app = record.Shallow(app)
	app.Env, app.Labels = hide(app.GetEnv()), hide(app.GetLabels())
	return app
}

func hide(values map[string]string) map[string]string {
	values = maps.Clone(values)
	for key, value := range values {
		if credential.Looks(key, value) {
			values[key] = Mask
		}
	}
	return values
}

// Hidden returns the entries of an app that its masked form does not show, or nil for none.
func Hidden(app, masked *registryv1.App) *registryv1.Credentials {
	differing := func(values, shown map[string]string) map[string]string {
		values = maps.Clone(values)
		maps.DeleteFunc(values, func(key, value string) bool { return shown[key] == value })
		return values
	}
	hidden := &registryv1.Credentials{Env: differing(app.GetEnv(), masked.GetEnv()), Labels: differing(app.GetLabels(), masked.GetLabels())}
	if len(hidden.GetEnv())+len(hidden.GetLabels()) == 0 {
		return nil
	}
	return hidden
}

// Restore returns an app with the stored value in place of each mask, and the fields for which
// none is stored. The stored app may be nil.
func Restore(app, stored *registryv1.App) (restored *registryv1.App, unknown []string) {
	restored = record.Shallow(app)
	var labels []string
	restored.Env, unknown = restore("env", app.GetEnv(), stored.GetEnv())
	restored.Labels, labels = restore("labels", app.GetLabels(), stored.GetLabels())
	return restored, append(unknown, labels...)
}

func restore(field string, values, kept map[string]string) (restored map[string]string, unknown []string) {
	restored = maps.Clone(values)
	for key, value := range values {
		if value != Mask {
			continue
		}
		var ok bool
		if restored[key], ok = kept[key]; !ok {
			unknown = append(unknown, field+"."+key)
		}
	}
	slices.Sort(unknown)
	return restored, unknown
}
