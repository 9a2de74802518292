package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/envflag"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/manifest"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

type filters struct {
	idPrefix, source, group, app, host string
	withFindings                       bool
	labels                             []string
	state                              enumFlag[registryv1.Task_State]
	origin                             enumFlag[registryv1.Acl_Origin]
}

type enumFlag[E interface {
	~int32
	protoreflect.Enum
}] struct{ value E }

func (*enumFlag[E]) Type() string { return "NAME" }

func (f *enumFlag[E]) String() string {
	if f.value == 0 {
		return ""
	}
	return output.Enum(f.value)
}

func (f *enumFlag[E]) Set(text string) error {
	number, err := manifest.ParseEnum(f.value.Descriptor(), text)
	f.value = E(number)
	return err
}

func getCommand() *cobra.Command {
	var (
		f     filters
		watch bool
	)
	cmd := &cobra.Command{
		Use:        "get KIND [ID]",
		Short:      "List records, routes, agents or sources, or show one",
		Long:       "List records, routes, agents or sources, or show one.\nKIND is apps, tasks, acls, groups, certificates, ensembles, firewalls, routes, agents or sources, or all for every record.",
		Example:    "  rattan get acls --origin default\n  rattan get app /shop/web -o yaml\n  rattan get tasks --app /shop/web --watch",
		SuggestFor: []string{"list", "ls", "show", "describe", "watch"},
		Args:       expectArgs(1, 2),
	}
	flags := cmd.Flags()
	flags.StringVar(&f.idPrefix, "id-prefix", "", "only records whose id starts with `TEXT`")
	flags.BoolVar(&f.withFindings, "with-findings", false, "only records that have a finding")
	flags.StringVar(&f.source, "source", "", "only apps or tasks of this `SOURCE`, such as api or marathon")
	flags.StringVar(&f.group, "group", "", "only the apps, ACLs, routes or agents of the group with this `ID`")
	flags.StringVar(&f.app, "app", "", "only the tasks, ACLs or routes of the app with this `ID`")
	flags.StringVar(&f.host, "host", "", "only ACLs that name this `HOST`")
	flags.StringArrayVarP(&f.labels, "label", "l", nil, "only apps with this `KEY[=VALUE]`; may be repeated")
	flags.Var(&f.state, "state", "only tasks that are running, starting, unhealthy, stopping or unreachable")
	flags.Var(&f.origin, "origin", "only ACLs whose origin is custom, label or default")
	flags.BoolVarP(&watch, "watch", "w", false, "go on to print what is added, changed and deleted, until interrupted")
	names := []string{"id-prefix", "with-findings", "source", "group", "app", "host", "label", "state", "origin"}
	envflag.Scope(cmd, names...)
	envflag.Scope(cmd, "watch")
	return connectedWithIDs(cmd, arguments{kinds: gettableKinds(), words: []string{"all"}}, func(ctx context.Context, s *session, args []string) error {
		kinds, err := kindsToGet(args)
		if err != nil {
			return err
		}
		for _, k := range kinds {
			for _, name := range names {
				switch {
				case !flags.Changed(name):
				case !slices.Contains(k.filters, name):
					return fmt.Errorf("--%s does not apply to %s", name, k.collection)
				case len(args) == 2 && k.isRecord():
					return fmt.Errorf("--%s is for lists; leave it or the id out", name)
				}
			}
		}
		if watch {
			return (&watcher{session: s, kinds: kinds, id: strings.Join(args[1:], ""), filters: &f}).watch(ctx)
		}
		if len(args) == 2 {
			return s.getOne(ctx, kinds[0], args[1], &f)
		}
		return s.getLists(ctx, kinds, &f)
	})
}

func expectArgs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("expected %s %s", cmd.Parent().CommandPath(), cmd.Use)
		}
		return nil
	}
}

func kindsToGet(args []string) ([]kind, error) {
	if !strings.EqualFold(args[0], "all") {
		k, err := findKind(args[0], gettableKinds())
		if k.collection == routeKind().collection && len(args) > 1 {
			return nil, errors.New("routes have no ids; choose some with --group or --app")
		}
		return []kind{k}, err
	}
	if len(args) > 1 {
		return nil, errors.New("an id needs its kind, as in: rattan get app /shop/web")
	}
	return recordKinds(), nil
}

func (s *session) getOne(ctx context.Context, k kind, id string, f *filters) error {
	item, err := k.find(ctx, s, id, f)
	if status.Code(err) == codes.NotFound {
		return fmt.Errorf("%w; \"rattan get %s\" lists those that do", err, k.collection)
	}
	if err != nil {
		return err
	}
	if s.format == output.Tabular {
		return s.print(k.table([]proto.Message{item}), nil)
	}
	return s.print(s.format.Message(item))
}

func (k kind) find(ctx context.Context, s *session, id string, f *filters) (proto.Message, error) {
	if k.get != nil {
		return k.get(ctx, s, id)
	}
	items, err := k.listWithID(ctx, s, id, f)
	switch {
	case err != nil:
		return nil, err
	case len(items) == 0:
		return nil, fmt.Errorf("there is no %s %q; \"rattan get %s\" lists them", k.singular(), id, k.collection)
	case len(items) > 1:
		return nil, fmt.Errorf("%d %s have the id %q; choose one with --group", len(items), k.collection, id)
	}
	return items[0], nil
}

func (k kind) listWithID(ctx context.Context, s *session, id string, f *filters) ([]proto.Message, error) {
	items, err := k.list(ctx, s, f)
	return slices.DeleteFunc(items, func(item proto.Message) bool {
		named, ok := item.(record.Message)
		return !ok || named.GetId() != id
	}), err
}

func (s *session) getLists(ctx context.Context, kinds []kind, f *filters) error {
	var (
		all     []proto.Message
		members []output.Member
		tables  []string
	)
	for _, k := range kinds {
		done := s.busy("listing " + k.collection)
		items, err := k.list(ctx, s, f)
		done()
		if err != nil {
			return err
		}
		all, members = append(all, items...), append(members, output.List(k.collection, items))
		if s.format == output.Tabular && (len(items) > 0 || len(kinds) == 1) {
			tables = append(tables, k.table(items))
		}
	}
	switch {
	case s.format == output.Tabular && len(tables) == 0:
		s.note("there are no records")
		return nil
	case s.format == output.Tabular:
		return s.print(strings.Join(tables, "\n"), nil)
	case s.format == output.YAML && len(all) > 0 && kinds[0].isRecord():
		return s.print(output.Documents(all))
	}
	return s.print(s.format.Object(members...))
}
