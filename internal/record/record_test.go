package record_test

import (
	"regexp"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// The seeds are the table: each is judged against the grammar as the contracts word it.
func FuzzCheckID(f *testing.F) {
	for _, id := range []string{"", "/", "a", "/a", "//a", "a/b", "/a/b/", "a//b", "A.b_c-9", "_a", "a/_b", "-a", "a/..", "a:b", "a b", "a\n", "é", "\xff"} {
		f.Add(id)
	}
	const segment = `[A-Za-z0-9][A-Za-z0-9._-]*`
	path := segment + `(/` + segment + `)*$`
	grammars := map[record.Kind]*regexp.Regexp{
		record.Apps:   regexp.MustCompile(`^/?` + path),
		record.Tasks:  regexp.MustCompile(`^` + path),
		record.Acls:   regexp.MustCompile(`^` + path),
		record.Groups: regexp.MustCompile(`^` + segment + `$`),
	}
	f.Fuzz(func(t *testing.T, id string) {
		for kind, grammar := range grammars {
			err := record.CheckID(kind, id)
			if (err == nil) != grammar.MatchString(id) {
				t.Fatalf("CheckID(%s, %q) = %v", kind, id, err)
			}
			if err != nil {
				continue
			}
			name := kind.Name(id)
			if parsed, err := record.ParseName(name.String()); parsed != name {
				t.Fatalf("%v came back as %v, %v", name, parsed, err)
			}
		}
	})
}

func TestParseNameRefusesWhatNamesNoRecord(t *testing.T) {
	for _, text := range []string{"", "apps", "apps/", "app/a", "/apps/a"} {
		if name, err := record.ParseName(text); err == nil {
			t.Errorf("ParseName(%q) = %v", text, name)
		}
	}
}

func TestNobodyCanChooseADerivedID(t *testing.T) {
	id := record.DefaultAclID("edge", "/shop/web")
	if id != "_default/edge/shop/web" || record.CheckID(record.Acls, id) == nil {
		t.Errorf("%q is not as documented, or is open to users", id)
	}
}

func TestUnderGoesByWholeSegments(t *testing.T) {
	for prefix, want := range map[string]bool{
		"/": true, "/shop": true, "shop": true, "/shop/": true, "/shop/web": true,
		"/sho": false, "/shop/w": false, "/shop/web/x": false, "/web": false,
	} {
		if got := record.Under("/shop/web", prefix); got != want {
			t.Errorf("Under(/shop/web, %q) = %t", prefix, got)
		}
	}
}

func TestEveryKindIsWrappedAndNamed(t *testing.T) {
	kinds := map[string]record.Message{
		"apps/a": &registryv1.App{Id: "a"}, "tasks/a": &registryv1.Task{Id: "a"}, "acls/a": &registryv1.Acl{Id: "a"},
		"tokens/a": &registryv1.Token{Id: "a"}, "revocations/a": &registryv1.Revocation{Id: "a"},
		"groups/a": &registryv1.ProxyGroup{Id: "a"}, "holds/a": &registryv1.Hold{Id: "a"}, "rolls/a": &registryv1.Roll{Id: "a"},
		"ensembles/a": &registryv1.Ensemble{Id: "a"},
		"rollouts/a":  &registryv1.Rollout{Id: "a"}, "baselines/a": &registryv1.Baseline{Id: "a"},
		"firewalls/a": &registryv1.Firewall{Id: "a"}, "certificates/a": &registryv1.Certificate{Id: "a"},
	}
	if n := new(registryv1.Record).ProtoReflect().Descriptor().Oneofs().ByName("kind").Fields().Len(); n != len(kinds) {
		t.Errorf("Record has %d kinds, and this test %d", n, len(kinds))
	}
	for name, m := range kinds {
		if got := record.NameOf(m).String(); got != name || record.Unwrap(record.Wrap(m)) != m {
			t.Errorf("%T is named %s, or does not come out of its envelope", m, got)
		}
	}
	if record.Unwrap(nil) != nil || record.Unwrap(&registryv1.Record{}) != nil || record.Wrap(nil) != nil {
		t.Error("nothing became something")
	}
}

func TestSpecDropsOnlyWhatTheRegistryKeeps(t *testing.T) {
	want := &registryv1.Task{Id: "a", Ports: []uint32{1}, Weight: proto.Uint32(0)}
	want.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	stored := proto.CloneOf(want)
	proto.Merge(stored, &registryv1.Task{
		Etag: "e", Source: "api", Revision: 3, CreateTime: timestamppb.Now(), UpdateTime: timestamppb.Now(), Status: &registryv1.TaskStatus{},
	})
	before := proto.CloneOf(stored)
	if got := record.Spec(stored); !proto.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if !proto.Equal(stored, before) {
		t.Errorf("the original became %v", stored)
	}
	if hold := (&registryv1.Hold{Id: "a"}); !proto.Equal(record.Spec(hold), hold) {
		t.Error("a kind without those fields changed")
	}
}
