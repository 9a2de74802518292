package record

import (
	"reflect"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// exportedFields has the indexes of the exported fields of each message's struct, by its type.
var exportedFields sync.Map

// Shallow returns a copy that shares its lists, maps and nested messages with the original.
// Stored records are never altered, so this is enough to set or clear a field. It goes by the
// generated struct, since each write makes several copies and protoreflect is ten times slower.
func Shallow[M proto.Message](m M) M {
	from := reflect.ValueOf(m)
	to := reflect.New(from.Type().Elem())
	copied, _ := to.Interface().(M)
	if from.IsNil() {
		return copied
	}
	from, to = from.Elem(), to.Elem()
	for _, i := range fieldsOf(from.Type()) {
		to.Field(i).Set(from.Field(i))
	}
	if unknown := m.ProtoReflect().GetUnknown(); len(unknown) > 0 {
		copied.ProtoReflect().SetUnknown(unknown)
	}
	return copied
}

func fieldsOf(t reflect.Type) []int {
	known, _ := exportedFields.Load(t)
	indexes, ok := known.([]int)
	if !ok {
		for field := range t.Fields() {
			if field.IsExported() {
				indexes = append(indexes, field.Index[0])
			}
		}
		exportedFields.Store(t, indexes)
	}
	return indexes
}

// Without returns a shallow copy that lacks the named fields, where the kind has them.
func Without[M proto.Message](m M, fields ...protoreflect.Name) M {
	m = Shallow(m)
	message := m.ProtoReflect()
	for _, name := range fields {
		if field := message.Descriptor().Fields().ByName(name); field != nil {
			message.Clear(field)
		}
	}
	return m
}

// Spec returns a shallow copy without the fields that the registry keeps about every record.
func Spec[M proto.Message](m M) M {
	return Without(m, "etag", "source", "revision", "create_time", "update_time", "status", "yielded_ports")
}
