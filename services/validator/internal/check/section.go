package check

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/rattan-dev/rattan/internal/finding"
	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/record"
	"github.com/rattan-dev/rattan/internal/routing"
	"github.com/rattan-dev/rattan/internal/zoocfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	zookeeperv1 "github.com/rattan-dev/rattan/proto/rattan/zookeeper/v1"
)

var errTextDiffers = errors.New("its text is not what its facts render to")

// checkSection stops at a section's first fault: a renderer makes none from records that passed.
func (r *report) checkSection(s *typesv1.Section) {
	r.record = s.GetRecord()
	err := checkEnvelope(s)
	if err == nil && s.GetFacts() != nil {
		err = r.checkFacts(s)
	}
	if err == nil && s.GetFacts() == nil && path.Base(s.GetFile()) == zooCfgFile {
		r.checkZooCfg(s.GetText(), zoocfg.Machine{})
	}
	if err != nil {
		r.fail(finding.SectionInvalid, "", fmt.Sprintf("the section %s is not valid: %v", quote(s.GetKey()), err),
			"correct the record, and check that the renderer and the validator are of the same release")
	}
}

func checkEnvelope(s *typesv1.Section) error {
	file := s.GetFile()
	switch {
	case s.GetKey() == "" || hasControl(s.GetKey()):
		return errors.New("its key is empty or has a control character")
	case !fs.ValidPath(file) || file == "." || hasControl(file) || strings.Contains(file, `\`):
		return fmt.Errorf(`its file %s is not a relative path with forward slashes and no ".."`, quote(file))
	case strings.ContainsFunc(s.GetText(), func(r rune) bool { return r != '\n' && r != '\t' && unicode.IsControl(r) }):
		return errors.New("its text has a control character")
	}
	return nil
}

func (r *report) checkFacts(s *typesv1.Section) error {
	packed := s.GetFacts()
	switch {
	case packed.MessageIs((*haproxyv1.Backend)(nil)):
		return withFacts(s, &haproxyv1.Backend{}, r.checkBackendSection)
	case packed.MessageIs((*haproxyv1.Snippet)(nil)):
		return withFacts(s, &haproxyv1.Snippet{}, r.checkSnippetSection)
	case packed.MessageIs((*haproxyv1.Frontend)(nil)) && strings.HasPrefix(s.GetKey(), haproxycfg.TCPKeys):
		return withFacts(s, &haproxyv1.Frontend{}, checkTCPFrontend)
	case packed.MessageIs((*haproxyv1.MapEntry)(nil)) && strings.HasPrefix(s.GetFile(), haproxycfg.TCPMaps):
		return withFacts(s, &haproxyv1.MapEntry{}, checkTCPSource)
	case packed.MessageIs((*haproxyv1.MapEntry)(nil)):
		return withFacts(s, &haproxyv1.MapEntry{}, checkMapEntry)
	case packed.MessageIs((*haproxyv1.Frontend)(nil)):
		return withFacts(s, &haproxyv1.Frontend{}, checkFrontend)
	case packed.MessageIs((*haproxyv1.Certificate)(nil)):
		return withFacts(s, &haproxyv1.Certificate{}, checkCertificateSection)
	case packed.MessageIs((*haproxyv1.Rule)(nil)):
		return withFacts(s, &haproxyv1.Rule{}, r.checkRule)
	case packed.MessageIs((*zookeeperv1.Config)(nil)):
		return withFacts(s, &zookeeperv1.Config{}, func(s *typesv1.Section, facts *zookeeperv1.Config) error {
			r.checkZooCfg(s.GetText(), zoocfg.Machine{MyID: new(facts.GetMember()), MultiAddress: new(facts.GetMultiAddress())})
			return nil
		})
	}
	r.add(finding.SectionUnchecked.Unknown(r.at(""),
		fmt.Sprintf("the section %s has facts of the unknown type %s", quote(s.GetKey()), quote(packed.GetTypeUrl())),
		"run a validator of the same release as the renderer"))
	return nil
}

func withFacts[F proto.Message](s *typesv1.Section, facts F, check func(*typesv1.Section, F) error) error {
	if err := s.GetFacts().UnmarshalTo(facts); err != nil {
		return fmt.Errorf("its facts cannot be read: %w", err)
	}
	return check(s, facts)
}

// checkText requires that a section is in a file, and is only comments and then these directives.
func checkText(s *typesv1.Section, file, directives string) error {
	if s.GetFile() != file {
		return fmt.Errorf("it belongs in %s, not in %s", file, quote(s.GetFile()))
	}
	comments, ok := strings.CutSuffix(s.GetText(), directives)
	if !ok {
		return errTextDiffers
	}
	for line := range strings.Lines(comments) {
		if line != "\n" && (line[0] != '#' || !strings.HasSuffix(line, "\n")) {
			return errTextDiffers
		}
	}
	return nil
}

func checkFrontend(s *typesv1.Section, facts *haproxyv1.Frontend) error {
	name, ok := strings.CutPrefix(facts.GetName(), haproxycfg.FrontendName(""))
	if !ok || record.CheckSegment(name) != nil {
		return fmt.Errorf("%s is not the name of a frontend", quote(facts.GetName()))
	}
	if _, err := routing.ParseBind(facts.GetBind()); err != nil {
		return fmt.Errorf("bind %s: %w", quote(facts.GetBind()), err)
	}
	listener := &registryv1.Listener{Name: name, Bind: facts.GetBind(), Tls: facts.GetTls(), TrustedProxies: facts.GetTrustedProxies(), ProxyProtocol: facts.GetProxyProtocol()}
	for _, rendered := range haproxycfg.Frame(&registryv1.ProxyGroup{Listeners: []*registryv1.Listener{listener}}) {
		if rendered.GetFacts().MessageIs(facts) {
			return checkText(s, haproxycfg.ConfigFile, rendered.GetText())
		}
	}
	return errTextDiffers
}

func checkMapEntry(s *typesv1.Section, facts *haproxyv1.MapEntry) error {
	if haproxycfg.IsPolicyMap(s.GetFile()) {
		return checkPolicyEntry(s, facts)
	}
	if _, err := parseRouteKey(facts.GetKey()); err != nil {
		return err
	}
	if err := checkDestination(facts.GetValue()); err != nil {
		return err
	}
	if !strings.HasSuffix(s.GetFile(), ".map") {
		return fmt.Errorf("it belongs in a map, not in %s", quote(s.GetFile()))
	}
	return checkText(s, s.GetFile(), haproxycfg.MapEntryText(facts))
}

// parseRouteKey reads "HOST/PATH/", where either part may be empty.
func parseRouteKey(key string) (routing.Route, error) {
	if !strings.HasSuffix(key, "/") {
		return routing.Route{}, fmt.Errorf("the route %s does not end in a slash", quote(key))
	}
	slash := strings.IndexByte(key, '/')
	host, path := key[:slash], key[slash:len(key)-1]
	var err error
	switch {
	case host != routing.NormalHost(host):
		err = errors.New("its host has capitals or a last dot, so no request would match")
	case strings.HasSuffix(path, "/"):
		err = errors.New("it has an empty segment")
	case host != "":
		err = routing.CheckHost(host)
	}
	if err == nil && path != "" {
		err = routing.CheckPath(path)
	}
	if err != nil {
		return routing.Route{}, fmt.Errorf("the route %s: %w", quote(key), err)
	}
	return routing.Route{Host: host, Path: path}, nil
}

// parseBackendName is the reverse of haproxycfg.BackendName.
func parseBackendName(name string) (app, port string, err error) {
	identifier, port, hasPort := strings.Cut(strings.TrimPrefix(name, "app"), "::")
	if !hasPort {
		port = "0"
	}
	app = record.AppID(strings.ReplaceAll(identifier, ":", "/"))
	if record.CheckID(record.Apps, app) != nil || record.CheckSegment(port) != nil || haproxycfg.BackendName(app, port) != name {
		return "", "", fmt.Errorf("%s is not the name of a backend", quote(name))
	}
	return app, port, nil
}
