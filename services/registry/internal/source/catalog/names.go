package catalog

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// The labels in which each app has its service's own name.
const (
	nameLabel      = "service.name"
	namespaceLabel = "service.namespace"
)

const (
	maxSegment = 63
	hashLength = 8
	// partMark is in the id of each app of a service but the first: "/web.part-1f2e3d4c".
	partMark = ".part-"
)

func nameOf(app *registryv1.App) Name {
	return Name{Namespace: app.GetLabels()[namespaceLabel], Service: app.GetLabels()[nameLabel]}
}

func appID(name Name) string {
	if name.Namespace == DefaultNamespace {
		return "/" + segment(name.Service)
	}
	return "/" + segment(name.Namespace) + "/" + segment(name.Service)
}

// segment spells a name as one segment of an id. One that has to change gets a hash of the whole,
// so that "a b" and "a-b" stay apart.
func segment(name string) string {
	if len(name) <= maxSegment && record.CheckSegment(name) == nil && !strings.Contains(name, partMark) {
		return name
	}
	words := strings.FieldsFunc(name, func(r rune) bool { return record.CheckSegment(string(r)) != nil })
	readable := strings.Join(words, "-")
	return strings.TrimPrefix(readable[:min(len(readable), maxSegment-hashLength-1)]+"-"+hash(name), "-")
}

func hash(text string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:hashLength]
}
