package client

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/envflag"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// historyQuery is what history is asked for.
type historyQuery struct {
	record, author, pageToken string
	limit                     int32
	all, diff                 bool
}

func historyCommand() *cobra.Command {
	var q historyQuery
	cmd := &cobra.Command{
		Use:     "history [REVISION] [KIND [ID]]",
		Short:   "Show who changed what, and when",
		Long:    "List the writes to the API, newest first, or show one revision as a diff.\nWhat orchestrators report and what the registry derives is not listed.",
		Example: "  rattan history\n  rattan history 42\n  rattan history app /shop/web --diff",
		Args:    expectArgs(0, 3),
	}
	flags := cmd.Flags()
	flags.StringVar(&q.author, "author", "", "only the writes of this `NAME`")
	flags.Int32Var(&q.limit, "limit", 20, "list at most `N` revisions; 0 for all")
	flags.StringVar(&q.pageToken, "page-token", "", "go on where an earlier list stopped, at its `TOKEN`")
	flags.BoolVar(&q.all, "all", false, "also list the calls that wrote or deleted a single task")
	flags.BoolVar(&q.diff, "diff", false, "show each revision as a diff")
	envflag.Scope(cmd, "author", "limit", "page-token", "all", "diff")
	return connectedWithIDs(cmd, arguments{kinds: recordKinds()}, func(ctx context.Context, s *session, args []string) error {
		if q.limit < 0 {
			return errors.New("--limit must not be negative")
		}
		var revision int64
		if len(args) > 0 {
			if number, err := strconv.ParseInt(args[0], 10, 64); err == nil {
				if revision, args = number, args[1:]; revision < 1 {
					return errors.New("the first revision is 1")
				}
			}
		}
		var err error
		if q.record, err = recordArgument(args); err != nil {
			return err
		}
		if revision > 0 {
			return s.showRevision(ctx, revision, q.record)
		}
		return s.listHistory(ctx, q)
	})
}

// recordArgument takes "app /shop" as get does, and "apps/shop" as history prints it.
func recordArgument(args []string) (string, error) {
	switch {
	case len(args) == 0:
		return "", nil
	case len(args) > 2:
		return "", errors.New("name at most a revision, a kind and an id, in that order")
	}
	name := strings.Join(args, "/")
	kind, id, _ := strings.Cut(name, "/")
	// The server knows the kinds that get does not list, and refuses the rest.
	if k, err := findKind(kind, recordKinds()); err == nil {
		name = k.collection + "/" + id
	}
	return name, nil
}

func (s *session) listHistory(ctx context.Context, q historyQuery) error {
	list := &registryv1.ListHistoryResponse{NextPageToken: q.pageToken}
	for left := q.limit; ; {
		page, err := s.registry.ListHistory(ctx, &registryv1.ListHistoryRequest{
			PageSize: left, PageToken: list.GetNextPageToken(), Record: q.record, Author: q.author, All: q.all,
		})
		if err != nil {
			return err
		}
		left = max(0, left-int32(len(page.GetEntries()))) //nolint:gosec // A page has at most 10,000.
		list.Entries = append(list.Entries, page.GetEntries()...)
		page.Entries, list = list.GetEntries(), page
		if list.GetNextPageToken() == "" || q.limit > 0 && left == 0 {
			break
		}
	}
	if q.diff {
		for _, entry := range list.GetEntries() {
			revision, err := s.changesOf(ctx, entry.GetRevision(), q.record)
			if err != nil {
				return err
			}
			entry.Changes = revision.GetChanges()
		}
	}
	if s.format != output.Tabular {
		return s.print(s.format.Message(list))
	}
	if len(list.GetEntries()) == 0 {
		s.note("the history has no such writes")
		return nil
	}
	if err := s.printEntries(list.GetEntries(), q.diff); err != nil {
		return err
	}
	if token := list.GetNextPageToken(); token != "" {
		s.note("there are older ones; add --page-token=%s, or raise --limit", token)
	}
	return nil
}

func (s *session) printEntries(entries []*registryv1.HistoryEntry, diff bool) error {
	if !diff {
		rows := [][]string{{"REVISION", "TIME", "AUTHOR", "CHANGES"}}
		for _, entry := range entries {
			rows = append(rows, []string{fmt.Sprint(entry.GetRevision()), entry.GetTime().AsTime().Format(time.RFC3339), entry.GetAuthor(), outline(entry)})
		}
		return s.print(output.Table(rows), nil)
	}
	for _, entry := range entries {
		if err := s.print(revisionDiff(entry, entry.GetChanges())); err != nil {
			return err
		}
	}
	return nil
}

// outline says in one line what a revision did.
func outline(entry *registryv1.HistoryEntry) string {
	if from := entry.GetRestoredFrom(); from != nil {
		return fmt.Sprintf("restore of a backup of revision %d", from.GetRevision())
	}
	const most = 3
	var changes []string
	for _, change := range entry.GetChanges()[:min(most, len(entry.GetChanges()))] {
		changes = append(changes, change.GetRecord()+" "+output.Enum(change.GetAction()))
	}
	text := strings.Join(changes, ", ")
	if more := int(entry.GetChangeCount()) - len(changes); more > 0 {
		text += fmt.Sprintf(" and %d more", more)
	}
	if entry.RollbackTo != nil {
		text = fmt.Sprintf("rollback to %d: %s", entry.GetRollbackTo(), text)
	}
	return text
}

func (s *session) showRevision(ctx context.Context, revision int64, record string) error {
	response, err := s.changesOf(ctx, revision, record)
	switch {
	case err != nil:
		return err
	case s.format != output.Tabular:
		return s.print(s.format.Message(response))
	case len(response.GetChanges()) == 0 && response.GetEntry().GetRestoredFrom() == nil:
		s.note("revision %d did not change that", revision)
	}
	return s.print(revisionDiff(response.GetEntry(), response.GetChanges()))
}

// changesOf follows every page.
func (s *session) changesOf(ctx context.Context, revision int64, record string) (*registryv1.ListChangesResponse, error) {
	for all := (&registryv1.ListChangesResponse{}); ; {
		page, err := s.registry.ListChanges(ctx, &registryv1.ListChangesRequest{Revision: revision, Record: record, PageToken: all.GetNextPageToken()})
		if err != nil {
			return nil, err
		}
		all.Changes = append(all.Changes, page.GetChanges()...)
		if page.Changes, all = all.GetChanges(), page; all.GetNextPageToken() == "" {
			return all, nil
		}
	}
}

func revisionDiff(entry *registryv1.HistoryEntry, changes []*registryv1.RecordChange) (string, error) {
	heading := fmt.Sprintf("revision %d by %s at %s", entry.GetRevision(), output.Line(entry.GetAuthor()), entry.GetTime().AsTime().Format(time.RFC3339))
	if entry.RollbackTo != nil {
		heading += fmt.Sprintf(", a rollback to %d", entry.GetRollbackTo())
	}
	if entry.GetRestoredFrom() != nil {
		heading += ", a " + outline(entry)
	}
	diff, err := unifiedDiff("before/", "after/", changes)
	return heading + "\n" + diff, err
}
