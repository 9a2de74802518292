package labels

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/rattan-dev/rattan/internal/routing"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// maxItems is Acl's limit on each of its lists.
const maxItems = 1000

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
	return checkPolicy(acl)
}

func checkPolicy(acl *registryv1.Acl) error {
	rewrite := acl.GetPolicy().GetRewrite()
	for _, path := range []string{rewrite.GetFrom(), rewrite.GetTo()} {
		if err := routing.CheckPath(path); err != nil && path != "" {
			return fmt.Errorf("the path to rewrite: %w", err)
		}
	}
	return nil
}

func checkRanges(ranges []string) error {
	if len(ranges) == 0 || len(ranges) > maxItems {
		return fmt.Errorf("the label has to list from 1 to %d addresses or ranges", maxItems)
	}
	for i, text := range ranges {
		_, err := netip.ParsePrefix(text)
		if _, err2 := netip.ParseAddr(text); err != nil && err2 != nil {
			return fmt.Errorf("item %d is no IP address or range", i+1)
		}
	}
	return nil
}

func checkLogin(*registryv1.BasicAuth) error { return errors.New("basic auth is not supported") }
