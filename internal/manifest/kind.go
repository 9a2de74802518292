package manifest

import (
	"strings"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// kindKey is the key that names a document's kind. It is no field of the record.
const kindKey = "kind"

// kind is a kind of record that users may write, as its field in Record.
type kind struct{ field protoreflect.FieldDescriptor }

func (k kind) name() string            { return string(k.field.Message().Name()) }
func (k kind) collection() record.Kind { return record.Kind(k.field.Name() + "s") }

func (k kind) isCalled(text string) bool {
	return strings.EqualFold(text, k.name()) || fold(text) == fold(k.name()) || fold(text) == string(k.field.Name())
}

// writableKinds leaves out what only services write, which has no etag.
var writableKinds = sync.OnceValue(func() []kind {
	fields := new(registryv1.Record).ProtoReflect().Descriptor().Fields()
	kinds := make([]kind, 0, fields.Len())
	for i := range fields.Len() {
		if field := fields.Get(i); field.Message() != nil && field.Message().Fields().ByName("etag") != nil {
			kinds = append(kinds, kind{field})
		}
	}
	return kinds
})

func kindOf(message protoreflect.MessageDescriptor) (kind, bool) {
	for _, k := range writableKinds() {
		if k.field.Message() == message {
			return k, true
		}
	}
	return kind{}, false
}
