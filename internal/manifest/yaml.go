package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
)

// valueWeight is what each value counts against the budget for aliases, beside its text.
const valueWeight = 32

const (
	quoteIt         = "put the value in quotes"
	noSlashComments = "// starts no comment; remove it, or use #"
)

type anchored struct {
	node   *node // nil while its content is being converted
	weight int
}

// yamlConverter turns the library's nodes into ours, and resolves aliases and merge keys.
type yamlConverter struct {
	anchors map[*yaml.Node]anchored
	weight  int // of all that has been converted, with aliases expanded
	aliased int // the part of weight that aliases added
	budget  int
}

// depthLimit stops the library's scanner early. Aliases are counted by yamlConverter.
type depthLimit struct{ exceeded bool }

func (l *depthLimit) CheckAlias(int, int) error { return nil }

func (l *depthLimit) CheckDepth(depth int, _ *yaml.DepthContext) error {
	if l.exceeded = depth > maxDepth; l.exceeded {
		return errTooDeep
	}
	return nil
}

func parseYAML(data []byte, aliasBudget int) ([]*node, *typesv1.Finding) {
	var depth depthLimit
	loader, err := yaml.NewLoader(bytes.NewReader(data), yaml.WithPlugin(&depth))
	if err != nil {
		return nil, badSyntax(0, err.Error(), "")
	}
	converter := yamlConverter{anchors: map[*yaml.Node]anchored{}, budget: aliasBudget}
	var documents []*node
	for {
		var document yaml.Node
		err := loader.Load(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			problem := explainYAMLError(data, err)
			if depth.exceeded {
				problem = tooDeep(problem.GetLine())
			}
			return nil, problem
		}
		for _, content := range document.Content {
			converted, problem := converter.convert(content)
			if problem != nil {
				return nil, problem
			}
			documents = append(documents, converted)
		}
		clear(converter.anchors)
	}
}

// explainYAMLError adds a fix where the line shows one of the usual slips.
func explainYAMLError(data []byte, err error) *typesv1.Finding {
	failure, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return badSyntax(0, "not valid YAML: "+err.Error(), "")
	}
	message := "not valid YAML: " + fmt.Sprintf("%.200s", failure.Message)
	if strings.HasPrefix(failure.Message, "unknown anchor") {
		// The library repeats the name, which may have been meant as a password.
		message = "not valid YAML: a value that starts with * is an alias, and this one has no anchor"
	}
	line := failure.Mark.Line
	if start := failure.ContextMark.Line; failure.ContextMsg != "" && start > 0 && start != line {
		message += fmt.Sprintf(" (%s that starts on line %d)", failure.ContextMsg, start)
	}
	return badSyntax(lineNumber(line), message, usualFix(data, failure))
}

func usualFix(data []byte, failure *yaml.LoadError) string {
	// A slip is often noticed only on the line after it.
	var before, text string
	number := 0
	for line := range bytes.Lines(data) {
		if number++; number == failure.Mark.Line-1 {
			before = string(line)
		} else if number == failure.Mark.Line {
			text = string(line)
			break
		}
	}
	content := strings.TrimLeft(text, " \t")
	switch indent := strings.TrimSuffix(text, content); {
	case strings.HasPrefix(content, "//"), strings.HasPrefix(strings.TrimSpace(before), "//"):
		return noSlashComments
	case strings.Contains(indent, "\t"):
		return "indent with spaces, not tabs"
	case strings.HasPrefix(content, "```"):
		return "remove the Markdown fence"
	case strings.Contains(before+text, "\u00A0"):
		return "replace the no-break space (U+00A0) on this line or the one before with a plain one"
	case strings.Contains(before+text, "\uFEFF"):
		return "remove the byte order mark from the middle of the file"
	case strings.Contains(text, "{{"), strings.Contains(text, "*."), strings.Contains(text, "*:"), strings.Contains(text, "[::"):
		return "put a value that starts with {{, * or [ in quotes"
	case failure.Stage == yaml.ComposerStage:
		return "put text in quotes; to share values between records, write them as one list"
	}
	return "check the indentation, that a space follows each key's colon, and that a value with a colon is in quotes"
}

func (c *yamlConverter) convert(from *yaml.Node) (*node, *typesv1.Finding) {
	if from.Kind == yaml.AliasNode {
		return c.alias(from)
	}
	if from.Anchor == "" {
		return c.content(from)
	}
	// "password: &x1" would otherwise leave the field out, and so keep the old password.
	if from.Kind == yaml.ScalarNode && from.Value == "" && from.Tag == "!!null" {
		return nil, badSyntax(lineNumber(from.Line), "a value that starts with & is a YAML anchor, and this one has nothing after it", quoteIt)
	}
	c.anchors[from] = anchored{}
	before := c.weight
	converted, problem := c.content(from)
	c.anchors[from] = anchored{node: converted, weight: c.weight - before}
	return converted, problem
}

func (c *yamlConverter) alias(from *yaml.Node) (*node, *typesv1.Finding) {
	target := c.anchors[from.Alias]
	if target.node == nil {
		return nil, badSyntax(lineNumber(from.Line), fmt.Sprintf("the alias *%.64s is inside the value that it stands for", from.Value), "")
	}
	c.weight += target.weight
	if c.aliased += target.weight; c.aliased > c.budget {
		return nil, pastLimit(lineNumber(from.Line), fmt.Sprintf("aliases expand to more than %d MiB", c.budget>>20), "use fewer aliases within aliases")
	}
	return target.node, nil
}

func (c *yamlConverter) content(from *yaml.Node) (*node, *typesv1.Finding) {
	c.weight += valueWeight + len(from.Value)
	to := &node{line: lineNumber(from.Line)}
	// YAML takes a leading "!" for a tag. To drop it would turn a negation into its opposite.
	plainTags := []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!seq", "!!map", "!!merge"}
	if from.Tag == "!" || from.Style&yaml.TaggedStyle != 0 && !slices.Contains(plainTags, from.Tag) {
		return nil, badSyntax(to.line, "a value that starts with ! is a YAML tag, and manifests have none", quoteIt)
	}
	switch from.Kind {
	case yaml.SequenceNode:
		to.shape, to.items = list, make([]*node, len(from.Content))
		for i, item := range from.Content {
			var problem *typesv1.Finding
			if to.items[i], problem = c.convert(item); problem != nil {
				return nil, problem
			}
		}
	case yaml.MappingNode:
		to.shape = object
		return to, c.entries(from, to)
	default:
		if to.text = from.Value; from.Tag != "!!null" {
			to.shape = scalar
		}
	}
	return to, nil
}

func (c *yamlConverter) entries(from *yaml.Node, to *node) *typesv1.Finding {
	to.entries = make([]entry, 0, len(from.Content)/2)
	var merged []*node
	for pair := range slices.Chunk(from.Content, 2) {
		key, problem := c.convert(pair[0])
		if problem != nil {
			return problem
		}
		if key.shape == list || key.shape == object {
			return badSyntax(lineNumber(pair[0].Line), "a key is not text", "put a value that starts with {{ in quotes")
		}
		// Between braces, YAML would join a comment of commented JSON to the next key.
		if pair[0].Style == 0 && strings.HasPrefix(key.text, "//") {
			return badSyntax(key.line, "a key starts with //", noSlashComments)
		}
		value, problem := c.convert(pair[1])
		if problem == nil && from.Style&yaml.FlowStyle != 0 && value.shape == null && value.text == "" {
			value = &node{line: value.line, bare: true}
		}
		switch {
		case problem != nil:
			return problem
		case pair[0].Tag != "!!merge":
			to.entries = append(to.entries, entry{key: key.text, line: lineNumber(pair[0].Line), value: value})
		case value.shape == list:
			merged = append(merged, value.items...)
		default:
			merged = append(merged, value)
		}
	}
	return merge(to, merged)
}

// merge adds the entries that an object lacks. Of several sources, the first wins.
func merge(to *node, sources []*node) *typesv1.Finding {
	if len(sources) == 0 {
		return nil
	}
	taken := map[string]bool{}
	marked := 0
	for _, source := range sources {
		if source.shape != object {
			return badSyntax(to.line, "<< takes keys and values, or a list of those, but has "+source.describe(), "")
		}
		// Keys are marked source by source, so that one repeated within a source is still reported.
		for ; marked < len(to.entries); marked++ {
			taken[to.entries[marked].key] = true
		}
		for _, e := range source.entries {
			if !taken[e.key] {
				to.entries = append(to.entries, e)
			}
		}
	}
	return nil
}
