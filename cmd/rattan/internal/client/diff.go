package client

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/spf13/cobra"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

var errDiffers = errors.New("there are differences")

func diffCommand() *cobra.Command {
	var in input
	cmd := &cobra.Command{
		Use:     "diff -f FILE",
		Short:   "Show what apply would change, derived ACLs included",
		Long:    "Show what apply would change, derived ACLs included.\nThe exit code is 0 if nothing would, 1 if something would, and 2 on an error.",
		Example: "  rattan diff -f examples/shop.yaml",
	}
	in.addFlags(cmd)
	run := connected(cmd, func(ctx context.Context, s *session, _ []string) error { return s.diff(ctx, &in) }).RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch err := run(cmd, args); {
		case err == nil:
			return nil
		case errors.Is(err, errDiffers):
			return &ExitError{Code: 1}
		default:
			return &ExitError{Code: 2, Err: err}
		}
	}
	return cmd
}

func (s *session) diff(ctx context.Context, in *input) error {
	if err := in.read(ctx, s); err != nil {
		return err
	}
	response, err := s.apply(ctx, in, &registryv1.ApplyRequest{Records: in.records(), ValidateOnly: true, ReturnRecords: true})
	if err != nil {
		return err
	}
	s.printFindings(response.GetFindings(), 0)
	response.Results = slices.DeleteFunc(response.Results, func(result *registryv1.ApplyResult) bool {
		return result.GetAction() == registryv1.ApplyResult_ACTION_UNCHANGED
	})
	if s.format == output.Tabular {
		err = s.print(unifiedDiff("stored/", "new/", response.GetResults()))
	} else {
		err = s.print(s.format.Message(response))
	}
	if err == nil && len(response.GetResults()) > 0 {
		return errDiffers
	}
	return err
}

// changedRecord is an ApplyResult or a RecordChange.
type changedRecord interface {
	GetRecord() string
	GetBefore() *registryv1.Record
	GetAfter() *registryv1.Record
}

func unifiedDiff[C changedRecord](fromLabel, toLabel string, results []C) (string, error) {
	var text strings.Builder
	for _, result := range results {
		fromName, from, err := diffSide(fromLabel+result.GetRecord(), result.GetBefore())
		if err != nil {
			return "", err
		}
		toName, to, err := diffSide(toLabel+result.GetRecord(), result.GetAfter())
		if err != nil {
			return "", err
		}
		if from == "" && to == "" {
			continue
		}
		if from == to {
			text.WriteString("--- " + fromName + "\n+++ " + toName + "\n# differs in a masked value\n")
			continue
		}
		text.WriteString(udiff.Unified(fromName, toName, from, to))
	}
	return text.String(), nil
}

func diffSide(name string, envelope *registryv1.Record) (label, text string, err error) {
	message := record.Unwrap(envelope)
	if message == nil {
		return "/dev/null", "", nil
	}
	text, err = output.YAML.Message(record.Spec(message))
	return output.Line(name), text, err
}
