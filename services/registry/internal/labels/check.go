package labels

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// Acl's limits on each of its lists, and on a realm and a user's name.
const (
	maxItems = 1000
	maxName  = 128
)

// checkRoute does for a derived ACL what the validator does for a written one.
func checkRoute(acl *registryv1.Acl) error {
	if max(len(acl.GetHosts()), len(acl.GetPaths())) > maxItems || len(acl.GetHosts())*len(acl.GetPaths()) > routing.MaxRoutes {
		return fmt.Errorf("it has over %d hosts or paths, or over %d hosts times paths", maxItems, routing.MaxRoutes)
	}
	for i, host := range acl.GetHosts() {
		if err := routing.CheckHost(host); err != nil {
			return fmt.Errorf("host %d: %w", i+1, err)
		}
	}
	for i, path := range acl.GetPaths() {
		if err := routing.CheckPath(path); err != nil {
			return fmt.Errorf("path %d: %w", i+1, err)
		}
	}
	if faults := routing.CheckPolicy(acl); len(faults) > 0 {
		return faults[0]
	}
	return nil
}

// parseRanges also takes "10.1.2.3/8" for its range, as HAProxy and Fabio do.
func parseRanges(texts []string) (ranges []string, err error) {
	if len(texts) == 0 || len(texts) > maxItems {
		return nil, fmt.Errorf("the label has to list from 1 to %d addresses or ranges", maxItems)
	}
	for i, text := range texts {
		if prefix, err := netip.ParsePrefix(text); err == nil {
			text = prefix.Masked().String()
		}
		if _, err := routing.ParseRange(text); err != nil {
			return nil, fmt.Errorf("item %d is no IP address or range", i+1)
		}
		ranges = append(ranges, text)
	}
	return ranges, nil
}

// parseLogin reads "REALM:USER:HASH".
func parseLogin(text string) (*registryv1.BasicAuth, error) {
	parts := strings.Split(text, ":")
	if len(parts) != 3 || parts[1] == "" || max(len(parts[0]), len(parts[1])) > maxName {
		return nil, fmt.Errorf("the label is not of the form REALM:USER:HASH, with names of up to %d bytes", maxName)
	}
	if err := routing.CheckCryptHash(parts[2]); err != nil {
		return nil, fmt.Errorf("the label's hash: %w", err)
	}
	return &registryv1.BasicAuth{Realm: parts[0], Users: []*registryv1.User{{Name: parts[1], PasswordHash: parts[2]}}}, nil
}

// rewritesNothing reports whether no request for an ACL's paths starts with what it rewrites.
func rewritesNothing(acl *registryv1.Acl) bool {
	from := strings.TrimSuffix(acl.GetPolicy().GetRewrite().GetFrom(), "/")
	return len(acl.GetPaths()) > 0 && !slices.ContainsFunc(acl.GetPaths(), func(path string) bool {
		path = strings.TrimSuffix(path, "/")
		return routing.Within(path, from) || routing.Within(from, path)
	})
}
