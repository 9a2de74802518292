package manifest

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Marshal writes a message as one YAML document that Unmarshal reads back. A record gets its kind,
// which makes it a manifest. The text has no control characters but line ends.
func Marshal(message proto.Message) ([]byte, error) {
	document, err := messageNode(message.ProtoReflect())
	if err != nil {
		return nil, err
	}
	if k, ok := kindOf(message.ProtoReflect().Descriptor()); ok {
		document.Content = slices.Insert(document.Content, 0, textNode(kindKey), textNode(k.name()))
	}
	text, err := yaml.Dump(document, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1), yaml.WithQuotePreference(yaml.QuoteDouble))
	return escapeInvisible(text), err
}

// escapeInvisible escapes what the library leaves, such as the marks that reverse a line's text.
// They stand only between double quotes: see textNode.
func escapeInvisible(text []byte) []byte {
	escaped := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if r == '\n' || unicode.IsPrint(r) {
			escaped = utf8.AppendRune(escaped, r)
		} else {
			escaped = append(escaped, strings.Trim(strconv.QuoteRune(r), "'")...)
		}
	}
	return escaped
}

func messageNode(message protoreflect.Message) (*yaml.Node, error) {
	if isText(message.Interface()) {
		return textMessageNode(message.Interface())
	}
	var fields, outputOnly []protoreflect.FieldDescriptor
	for i := range message.Descriptor().Fields().Len() {
		switch field := message.Descriptor().Fields().Get(i); {
		case !message.Has(field):
		case field.Name() == "etag" || isOutputOnly(field):
			outputOnly = append(outputOnly, field)
		default:
			fields = append(fields, field)
		}
	}
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	// What a person wrote comes first.
	for _, field := range slices.Concat(fields, outputOnly) {
		value, err := fieldNode(field, message.Get(field))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", field.JSONName(), err)
		}
		mapping.Content = append(mapping.Content, textNode(field.JSONName()), value)
	}
	return mapping, nil
}

func fieldNode(field protoreflect.FieldDescriptor, value protoreflect.Value) (*yaml.Node, error) {
	switch {
	case field.IsMap():
		return mapNode(field, value.Map())
	case field.IsList():
		sequence := &yaml.Node{Kind: yaml.SequenceNode}
		for i := range value.List().Len() {
			item, err := valueNode(field, value.List().Get(i))
			if err != nil {
				return nil, err
			}
			sequence.Content = append(sequence.Content, item)
		}
		return sequence, nil
	}
	return valueNode(field, value)
}

func mapNode(field protoreflect.FieldDescriptor, pairs protoreflect.Map) (*yaml.Node, error) {
	keys := make([]protoreflect.MapKey, 0, pairs.Len())
	for key := range pairs.Range {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return cmp.Compare(a.String(), b.String()) })
	mapping := &yaml.Node{Kind: yaml.MappingNode}
	for _, key := range keys {
		value, err := valueNode(field.MapValue(), pairs.Get(key))
		if err != nil {
			return nil, err
		}
		mapping.Content = append(mapping.Content, scalarNode(field.MapKey(), key.Value()), value)
	}
	return mapping, nil
}

func valueNode(field protoreflect.FieldDescriptor, value protoreflect.Value) (*yaml.Node, error) {
	if field.Message() != nil {
		return messageNode(value.Message())
	}
	return scalarNode(field, value), nil
}

func scalarNode(field protoreflect.FieldDescriptor, value protoreflect.Value) *yaml.Node {
	switch field.Kind() {
	case protoreflect.StringKind:
		return textNode(value.String())
	case protoreflect.BytesKind:
		return textNode(base64.StdEncoding.EncodeToString(value.Bytes()))
	case protoreflect.EnumKind:
		return textNode(ShortEnum(field.Enum(), value.Enum()))
	}
	return &yaml.Node{Kind: yaml.ScalarNode, Value: value.String()}
}

func textMessageNode(message proto.Message) (*yaml.Node, error) {
	if duration, ok := message.(*durationpb.Duration); ok {
		return textNode(formatDuration(duration.AsDuration())), nil
	}
	quoted, err := protojson.Marshal(message)
	if err != nil {
		return nil, err
	}
	var text string
	err = json.Unmarshal(quoted, &text)
	return textNode(text), err
}

func formatDuration(duration time.Duration) string {
	text := duration.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// pemLines is PEM as the registry spells it, which is safe in a block and reads better there.
var pemLines = regexp.MustCompile(`^-----BEGIN [A-Z ]+-----\n(([A-Za-z0-9+/=]+|-----[A-Z ]+-----)\n)+$`)

// textNode quotes all but plain words, so that no reader of any YAML version takes text for
// something else. Only double quotes can escape a control character.
func textNode(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if pemLines.MatchString(text) {
		n.Style = yaml.LiteralStyle
		return n
	}
	_, notBool := parseBool(text)
	if notBool == nil || strings.ContainsFunc(text, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("/._- ", r)
	}) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}
