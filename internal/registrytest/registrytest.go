// Package registrytest helps tests to drive a registry with manifests.
package registrytest

import (
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/rattan-dev/rattan/internal/manifest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// Client is a registry client that fails its test on an error.
type Client struct {
	registryv1.RegistryServiceClient
	tb testing.TB
}

// NewClient returns a client for one test.
func NewClient(tb testing.TB, conn grpc.ClientConnInterface) Client {
	return Client{RegistryServiceClient: registryv1.NewRegistryServiceClient(conn), tb: tb}
}

// Records reads manifests.
func Records(tb testing.TB, manifests ...string) []*registryv1.Record {
	tb.Helper()
	var records []*registryv1.Record
	for _, text := range manifests {
		file, err := manifest.Parse("test.yaml", []byte(text))
		if err != nil {
			tb.Fatal(err)
		}
		for _, document := range file.Documents {
			records = append(records, document.Record)
		}
	}
	return records
}

// Try applies manifests as one revision.
func (c Client) Try(manifests ...string) (*registryv1.ApplyResponse, error) {
	c.tb.Helper()
	return c.Apply(c.tb.Context(), &registryv1.ApplyRequest{Records: Records(c.tb, manifests...)})
}

// Put applies manifests as one revision.
func (c Client) Put(manifests ...string) *registryv1.ApplyResponse {
	c.tb.Helper()
	return Must(c.Try(manifests...))(c.tb)
}

// Remove deletes records by name, as one revision.
func (c Client) Remove(names ...string) *registryv1.ApplyResponse {
	c.tb.Helper()
	request := &registryv1.ApplyRequest{}
	for _, name := range names {
		request.Deletes = append(request.Deletes, &registryv1.Deletion{Record: name})
	}
	return Must(c.Apply(c.tb.Context(), request))(c.tb)
}

// App returns an app.
func (c Client) App(id string) *registryv1.App {
	c.tb.Helper()
	return Must(c.GetApp(c.tb.Context(), &registryv1.GetAppRequest{Id: id}))(c.tb)
}

// Acl returns an ACL.
func (c Client) Acl(id string) *registryv1.Acl {
	c.tb.Helper()
	return Must(c.GetAcl(c.tb.Context(), &registryv1.GetAclRequest{Id: id}))(c.tb)
}

// Store returns the store's position and counts.
func (c Client) Store() *registryv1.Store {
	c.tb.Helper()
	return Must(c.GetStore(c.tb.Context(), &registryv1.GetStoreRequest{}))(c.tb)
}

// AwaitStore waits until the registry has read its store, and serves.
func (c Client) AwaitStore() {
	c.tb.Helper()
	Eventually(c.tb, "the store", func() bool {
		_, err := c.GetStore(c.tb.Context(), &registryv1.GetStoreRequest{})
		return err == nil
	})
}

// Revision returns the store's newest revision.
func (c Client) Revision() int64 {
	c.tb.Helper()
	return c.Store().GetPosition().GetRevision()
}

// Must returns the value of a call, or fails the test: Must(call())(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(tb testing.TB) T {
		tb.Helper()
		if err != nil {
			tb.Fatal(err)
		}
		return value
	}
}

// Codes returns the codes of findings.
func Codes(findings []*typesv1.Finding) []string {
	var codes []string
	for _, f := range findings {
		codes = append(codes, f.GetCode())
	}
	return codes
}

// IDs returns the ids of records.
func IDs[M interface{ GetId() string }](records []M) []string {
	var ids []string
	for _, m := range records {
		ids = append(ids, m.GetId())
	}
	return ids
}

// Eventually waits for a condition. Its deadline is there to end a test that hangs, not to time it.
func Eventually(tb testing.TB, what string, condition func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("still waiting for %s", what)
		}
	}
}
