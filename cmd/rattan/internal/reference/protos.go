package main

import (
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

const (
	ownPackages  = "rattan."
	protosSource = "the comments in proto/rattan"
)

// readProtos returns Rattan's files of a descriptor set. Those that the binary carries lack the comments.
func readProtos(path string) (own []protoreflect.FileDescriptor, err error) {
	data, err := os.ReadFile(path) //nolint:gosec // The file that the Makefile has just written.
	if err != nil {
		return nil, err
	}
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(data, &set); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	files, err := protodesc.NewFiles(&set)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for file := range files.RangeFiles {
		if strings.HasPrefix(string(file.Package()), ownPackages) {
			own = append(own, file)
		}
	}
	slices.SortFunc(own, func(a, b protoreflect.FileDescriptor) int { return strings.Compare(a.Path(), b.Path()) })
	return own, nil
}

func callsPage(files []protoreflect.FileDescriptor) *page {
	p := newPage(protosSource, "Calls and routes",
		"Every gRPC call, with its REST route if it has one. [api.md](../api.md) is the guide, and [messages.md](messages.md) has the fields.\n"+
			"A field that is neither in a route's path nor in its body is a query parameter.")
	for _, file := range files {
		for service := range each(file.Services()) {
			p.block("## " + string(service.Name()))
			p.block(code(string(service.FullName())) + ". " + comment(service))
			rows := [][]string{{"Call", "Route", "Request, reply", "Does"}}
			for method := range each(service.Methods()) {
				rule, _ := proto.GetExtension(method.Options(), annotations.E_Http).(*annotations.HttpRule)
				messages := streamed(method.IsStreamingClient(), method.Input()) + ", " + streamed(method.IsStreamingServer(), method.Output())
				rows = append(rows, []string{code(string(method.Name())), routes(rule), messages, comment(method)})
			}
			p.table(rows)
		}
	}
	return p
}

func streamed(stream bool, message protoreflect.MessageDescriptor) string {
	if stream {
		return "stream of " + typeLink("messages.md", message)
	}
	return typeLink("messages.md", message)
}

func routes(rule *annotations.HttpRule) string {
	var text string
	for verb, path := range map[string]string{"GET": rule.GetGet(), "PUT": rule.GetPut(), "POST": rule.GetPost(), "PATCH": rule.GetPatch(), "DELETE": rule.GetDelete()} {
		if path != "" {
			text = code(verb + " " + path)
		}
	}
	if body := rule.GetBody(); body == "*" {
		text += " with the request as body"
	} else if body != "" {
		text += " with " + code(body) + " as body"
	}
	for _, other := range rule.GetAdditionalBindings() {
		text += "; " + routes(other)
	}
	return text
}

func messagesPage(files []protoreflect.FileDescriptor) *page {
	p := newPage(protosSource, "Messages",
		"Every message of [the API](api.md), and so every field of a [manifest](../manifests.md). Names are those of JSON; `snake_case` is taken too.")
	for _, file := range files {
		p.block("## " + file.Path())
		p.types(file.Messages(), file.Enums())
	}
	return p
}

func (p *page) types(messages protoreflect.MessageDescriptors, enums protoreflect.EnumDescriptors) {
	for message := range each(messages) {
		if message.IsMapEntry() {
			continue
		}
		rows := [][]string{{"Field", "Type", "Meaning"}}
		for field := range each(message.Fields()) {
			rows = append(rows, []string{code(field.JSONName()), fieldType(field), comment(field)})
		}
		p.section(message, rows)
		p.types(message.Messages(), message.Enums())
	}
	for enum := range each(enums) {
		rows := [][]string{{"Value", "Meaning"}}
		for value := range each(enum.Values()) {
			rows = append(rows, []string{code(string(value.Name())), comment(value)})
		}
		p.section(enum, rows)
	}
}

func (p *page) section(d protoreflect.Descriptor, rows [][]string) {
	p.block("### " + typeHeading(d))
	p.block(comment(d))
	p.table(rows)
}

func fieldType(field protoreflect.FieldDescriptor) string {
	text := field.Kind().String()
	switch {
	case field.IsMap():
		text = "map of " + fieldType(field.MapKey()) + " to " + fieldType(field.MapValue())
	case field.Message() != nil:
		text = typeLink("", field.Message())
	case field.Enum() != nil:
		text = typeLink("", field.Enum())
	}
	if field.IsList() {
		text = "list of " + text
	}
	if oneof := field.ContainingOneof(); oneof != nil && oneof.IsSynthetic() {
		text = "optional " + text
	} else if oneof != nil {
		text += ", one of " + code(string(oneof.Name()))
	}
	behaviours, _ := proto.GetExtension(field.Options(), annotations.E_FieldBehavior).([]annotations.FieldBehavior)
	for _, behaviour := range behaviours {
		text += ", " + strings.ReplaceAll(strings.ToLower(behaviour.String()), "_", " ")
	}
	return text
}

// typeHeading has a space where a name has a dot, which anchors drop: Acl.Origin is not AclOrigin.
func typeHeading(d protoreflect.Descriptor) string {
	return strings.Split(string(d.FullName()), ".")[1] + " " + strings.ReplaceAll(localName(d), ".", " ")
}

func localName(d protoreflect.Descriptor) string {
	return strings.TrimPrefix(string(d.FullName()), string(d.ParentFile().Package())+".")
}

func typeLink(file string, d protoreflect.Descriptor) string {
	if !strings.HasPrefix(string(d.FullName()), ownPackages) {
		return string(d.FullName())
	}
	return link(localName(d), file, typeHeading(d))
}

func comment(d protoreflect.Descriptor) string {
	return prose(d.ParentFile().SourceLocations().ByDescriptor(d).LeadingComments)
}

type descriptors[D protoreflect.Descriptor] interface {
	Len() int
	Get(i int) D
}

func each[D protoreflect.Descriptor](list descriptors[D]) iter.Seq[D] {
	return func(yield func(D) bool) {
		for i := range list.Len() {
			if !yield(list.Get(i)) {
				return
			}
		}
	}
}
