package check

import (
	"errors"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	haproxyv1 "github.com/rattan-dev/rattan/proto/rattan/haproxy/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// checkPolicyEntry checks a line of the maps that policies have. No error repeats its value.
func checkPolicyEntry(s *typesv1.Section, facts *haproxyv1.MapEntry) error {
	if !isMapWord(facts.GetKey()) || !isMapWord(facts.GetValue()) {
		return errors.New("its key or its value is not one word")
	}
	if _, isAction := haproxycfg.ParseAction(facts.GetValue()); isAction {
		if err := checkDestination(facts.GetValue()); err != nil {
			return err
		}
	}
	return checkText(s, s.GetFile(), haproxycfg.MapEntryText(facts))
}

// checkDestination checks a route's value: a backend's name, or an action.
func checkDestination(value string) error {
	action, isAction := haproxycfg.ParseAction(value)
	if !isAction {
		_, _, err := parseBackendName(value)
		return err
	}
	if !isMapWord(value) {
		return errors.New("its policy is not one word")
	}
	for _, target := range action.Targets() {
		if _, _, err := parseBackendName(target.Backend); err != nil {
			return err
		}
	}
	return nil
}

func isMapWord(text string) bool {
	return text != "" && len(text) <= haproxycfg.MaxEntryWord && !strings.ContainsFunc(text, func(r rune) bool {
		return r <= ' ' || r > '~' || strings.ContainsRune(`"#';<>\`, r)
	})
}
