package client

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/pki"
	"github.com/rattan-dev/rattan/internal/record"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// ImportCertificateCommand returns "rattan import certificate".
func ImportCertificateCommand() *cobra.Command {
	var (
		write  writeFlags
		groups []string
	)
	cmd := &cobra.Command{
		Use:     "certificate ID FILE...",
		Short:   "Create or replace a Certificate from the PEM files of its chain and key",
		Example: "  rattan import certificate shop fullchain.pem privkey.pem --wait",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) < 2 {
				return errors.New("give an id and the PEM files, as in: rattan import certificate shop fullchain.pem privkey.pem")
			}
			return nil
		},
	}
	write.addFlags(cmd)
	cmd.Flags().StringSliceVar(&groups, "groups", nil, "the `ID,ID` of the groups that may use it (default those that it has, or else all)")
	return connected(cmd, func(ctx context.Context, s *session, args []string) error {
		certificate := &registryv1.Certificate{Id: args[0], Groups: groups}
		for _, file := range args[1:] {
			text, err := pki.ReadPEM(file)
			if err == nil && len(text) == 0 {
				err = fmt.Errorf("%s is empty", file)
			} else if _, fault := pki.ParseBundle(string(text)); fault != nil {
				err = fmt.Errorf("%s: %w", file, fault)
			}
			if err != nil {
				return err
			}
			certificate.Pem += strings.ToValidUTF8(string(text), "")
		}
		if !cmd.Flags().Changed("groups") {
			// A renewal must not hand the key to further groups.
			stored, err := s.registry.GetCertificate(ctx, &registryv1.GetCertificateRequest{Id: args[0]})
			if err != nil && status.Code(err) != codes.NotFound {
				return err
			}
			certificate.Groups, certificate.Etag = stored.GetGroups(), stored.GetEtag()
		}
		if err := s.prepareToWait(ctx, write); err != nil {
			return err
		}
		response, err := s.apply(ctx, &input{}, &registryv1.ApplyRequest{Records: []*registryv1.Record{record.Wrap(certificate)}, ValidateOnly: write.dryRun})
		if err != nil {
			return err
		}
		return s.finishWrite(ctx, response, write)
	})
}
