package client

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/envflag"
	"github.com/rattan-dev/rattan/internal/finding"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

type deletion struct {
	writeFlags
	etag  string
	force bool
}

func deleteCommand() *cobra.Command {
	var (
		in input
		d  deletion
	)
	cmd := &cobra.Command{
		Use:        "delete KIND ID... | -f FILE",
		Short:      "Delete records one by one, or those of manifests all at once",
		Example:    "  rattan delete acl shop-api --wait\n  rattan delete -f examples/shop.yaml",
		SuggestFor: []string{"rm", "remove"},
	}
	in.addFileFlag(cmd)
	d.addFlags(cmd)
	cmd.Flags().StringVar(&d.etag, "etag", "", "delete only if the record still has this `ETAG`")
	cmd.Flags().BoolVar(&d.force, "force", false, "delete an app with its custom ACLs, or an app or a task that belongs to a source")
	envflag.Scope(cmd, "file")
	return connectedWithIDs(cmd, arguments{kinds: recordKinds(), manyIDs: true}, func(ctx context.Context, s *session, args []string) error {
		if len(in.paths) == 0 {
			if err := expectArgs(2, math.MaxInt)(cmd, args); err != nil {
				return &ExitError{Code: 2, Err: err}
			}
			return s.deleteByID(ctx, args[0], args[1:], &d)
		}
		if len(args) > 0 || d.etag != "" {
			return &ExitError{Code: 2, Err: errors.New("-f cannot be used with ids or --etag")}
		}
		return s.deleteManifests(ctx, &in, &d)
	})
}

func (s *session) deleteManifests(ctx context.Context, in *input, d *deletion) error {
	if err := in.read(ctx, s); err != nil {
		return err
	}
	if err := s.prepareToWait(ctx, d.writeFlags); err != nil {
		return err
	}
	request := &registryv1.ApplyRequest{ValidateOnly: d.dryRun}
	for _, document := range in.documents {
		// A derived ACL goes with its app or its group.
		if !isDerived(document) {
			request.Deletes = append(request.Deletes, &registryv1.Deletion{Record: document.Name.String(), Force: d.force})
		}
	}
	response, err := s.apply(ctx, in, request)
	if err != nil {
		return err
	}
	return s.finishWrite(ctx, response, d.writeFlags)
}

// deleteByID goes on past a record that is missing or refused, as rm does.
func (s *session) deleteByID(ctx context.Context, kindName string, ids []string, d *deletion) error {
	k, err := findKind(kindName, recordKinds())
	if err != nil {
		return err
	}
	if d.etag != "" && len(ids) > 1 {
		return errors.New("--etag is for one record")
	}
	if err := s.prepareToWait(ctx, d.writeFlags); err != nil {
		return err
	}
	var (
		done    registryv1.ApplyResponse
		failure error
	)
	for _, id := range ids {
		response, err := k.remove(ctx, s, id, d)
		if refusal := finding.FromStatus(err); refusal != nil {
			s.printFindings(refusal.GetFindings(), int(refusal.GetOmitted()))
			failure = &ExitError{Code: 1}
		} else if status.Code(err) == codes.NotFound {
			s.note("%v", err)
			failure = &ExitError{Code: 1}
		} else if err != nil {
			failure = fmt.Errorf("delete %s: %w", id, err)
			break
		}
		done.Revision = max(done.GetRevision(), response.GetRevision())
		for _, name := range response.GetDeleted() {
			done.Results = append(done.Results, &registryv1.ApplyResult{Record: name, Action: registryv1.ApplyResult_ACTION_DELETED})
		}
	}
	if len(done.GetResults()) > 0 {
		if err := s.finishWrite(ctx, &done, d.writeFlags); err != nil {
			return err
		}
	}
	return failure
}
