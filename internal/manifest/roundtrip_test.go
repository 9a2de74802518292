package manifest_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/testing/protocmp"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/manifest"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

func randomText(random *rand.Rand) string {
	pieces := []string{
		"a", "é", "😀", " ", "\n", "\r\n", "\t", "\x1b", "\x00", "\x7f", "\u0085", "\u009b", "\u2028", "\u202e", "\u00a0", "\uFEFF", "\uFFFD", "\uFFFF",
		"null", "~", "yes", "010", "1.10", "<<", "---", "...", "-", ": ", " #", "'", `"`, `\`, "*", "&", "!", "{{", "[", "%", strings.Repeat("long ", 40),
	}
	var text strings.Builder
	for range random.IntN(4) {
		text.WriteString(pieces[random.IntN(len(pieces))])
	}
	return text.String()
}

func randomValue(random *rand.Rand, field protoreflect.FieldDescriptor, empty protoreflect.Value) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.MessageKind:
		fillRandomly(random, empty.Message())
		return empty
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(field.Enum().Values().Get(random.IntN(field.Enum().Values().Len())).Number())
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(random.IntN(2) == 0)
	case protoreflect.Int32Kind:
		return protoreflect.ValueOfInt32(int32(random.Uint32()))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOfInt64(int64(random.Uint64()))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOfUint32(random.Uint32() >> random.IntN(33))
	default:
		return protoreflect.ValueOfString(randomText(random))
	}
}

func fillRandomly(random *rand.Rand, message protoreflect.Message) {
	switch known := message.Interface().(type) {
	case *durationpb.Duration:
		proto.Merge(known, durationpb.New(time.Duration(random.IntN(200))*[]time.Duration{7, time.Millisecond, time.Second, time.Minute}[random.IntN(4)]))
		return
	case *timestamppb.Timestamp:
		proto.Merge(known, timestamppb.New(time.Unix(0, random.Int64())))
		return
	}
	for i := range message.Descriptor().Fields().Len() {
		field := message.Descriptor().Fields().Get(i)
		for range random.IntN(3) {
			switch {
			case field.IsMap():
				pairs := message.Mutable(field).Map()
				pairs.Set(randomValue(random, field.MapKey(), protoreflect.Value{}).MapKey(), randomValue(random, field.MapValue(), pairs.NewValue()))
			case field.IsList():
				items := message.Mutable(field).List()
				items.Append(randomValue(random, field, items.NewElement()))
			default:
				message.Set(field, randomValue(random, field, message.NewField(field)))
			}
		}
	}
}

func checkRoundTrip(t *testing.T, want record.Message) {
	t.Helper()
	text, err := manifest.Marshal(want)
	if err != nil {
		t.Fatal(err)
	}
	if strings.ContainsFunc(string(text), func(r rune) bool { return !unicode.IsPrint(r) && r != '\n' }) {
		t.Fatalf("a control character is written as it is: %q", text)
	}
	if got := parse(t, string(text)); len(got) != 1 || !proto.Equal(want, got[0]) {
		t.Fatalf("%s\n%s", text, cmp.Diff([]record.Message{want}, got, protocmp.Transform()))
	}
}

func TestWhatIsWrittenIsReadBack(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 60 {
		for _, want := range []record.Message{&registryv1.App{}, &registryv1.Task{}, &registryv1.Acl{}, &registryv1.ProxyGroup{}} {
			for want.GetId() == "" {
				fillRandomly(random, want.ProtoReflect())
			}
			checkRoundTrip(t, want)

			text, err := protojson.MarshalOptions{EmitUnpopulated: random.IntN(2) == 0, UseProtoNames: random.IntN(2) == 0}.Marshal(want)
			if err != nil {
				t.Fatal(err)
			}
			got := want.ProtoReflect().New().Interface()
			if err := manifest.Unmarshal(text, got); err != nil || !proto.Equal(want, got) {
				t.Fatalf("%s\n%v\n%s", text, err, cmp.Diff(want, got, protocmp.Transform()))
			}
		}
	}
}

func TestRecordsAreWrittenAsPeopleWriteThem(t *testing.T) {
	got, err := manifest.Marshal(&registryv1.App{
		Id: "/a", Etag: "x", Env: map[string]string{"PORT": "80", "DEBUG": "no"}, Balance: registryv1.Balance_BALANCE_LEASTCONN,
		Ports: []*registryv1.Port{{Name: "http"}}, HealthCheck: &registryv1.HealthCheck{Interval: durationpb.New(2 * time.Minute)},
	})
	if err != nil {
		t.Fatal(err)
	}
	const want = `kind: App
id: /a
env:
  DEBUG: "no"
  PORT: "80"
ports:
  - name: http
healthCheck:
  interval: 2m
balance: leastconn
etag: x
`
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Error(diff)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(shop)
	f.Add(`{"acls": [{"id": "a", "hosts": ["b"], "origin": "ORIGIN_DEFAULT"}]} {"id": "/a", "etag": "1"}`)
	f.Add("- &a {kind: Task, id: a, ports: [1], state: running}\n- {<<: *a, id: b}")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := manifest.Parse("m.yaml", []byte(text))
		if err != nil {
			refusal, ok := errors.AsType[*manifest.Error](err)
			if !ok || len(refusal.Findings) == 0 {
				t.Fatalf("refused without a finding: %v", err)
			}
			for _, f := range refusal.Findings {
				if _, err := proto.Marshal(f); err != nil {
					t.Fatalf("%v cannot be sent: %v", f, err)
				}
			}
			return
		}
		for _, document := range file.Documents {
			if _, line := document.Locate(text); line < 1 {
				t.Fatalf("%s is on line %d", document.Name, line)
			}
			checkRoundTrip(t, record.Unwrap(document.Record))
		}
	})
}

// BenchmarkParse reads apps of three tasks each.
func BenchmarkParse(b *testing.B) {
	for _, form := range []struct{ name, start, app, task, end string }{
		{
			name: "documents",
			app:  "---\nkind: App\nid: /shop/app-%d\nenv: {SUBDOMAIN: app}\nhealthCheck: {path: /status}\n",
			task: "---\nkind: Task\nid: task-%d-%d\napp: /shop/app\nhost: 127.0.0.1\nports: [9001]\n",
		},
		{
			name: "flow", start: "[", end: "]",
			app:  "{kind: App, id: /shop/app-%d, env: {SUBDOMAIN: app}, healthCheck: {path: /status}},",
			task: "{kind: Task, id: task-%d-%d, app: /shop/app, host: 127.0.0.1, ports: [9001]},",
		},
		{
			name: "json",
			app:  `{"kind": "App", "id": "/shop/app-%d", "env": {"SUBDOMAIN": "app"}, "healthCheck": {"path": "/status"}}`,
			task: `{"kind": "Task", "id": "task-%d-%d", "app": "/shop/app", "host": "127.0.0.1", "ports": [9001]}`,
		},
	} {
		for _, apps := range []int{1000, 10_000} {
			text := []byte(form.start)
			for i := range apps {
				text = fmt.Appendf(text, form.app, i)
				for j := range 3 {
					text = fmt.Appendf(text, form.task, i, j)
				}
			}
			text = append(text, form.end...)
			b.Run(fmt.Sprintf("%s/%d", form.name, apps), func(b *testing.B) {
				for b.Loop() {
					if _, err := manifest.Parse("m.yaml", text); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}

func BenchmarkUnmarshalTask(b *testing.B) {
	body := []byte(`{"app": "/shop/web", "host": "127.0.0.1", "ports": [9001]}`)
	for b.Loop() {
		if err := manifest.Unmarshal(body, &registryv1.Task{}); err != nil {
			b.Fatal(err)
		}
	}
}
