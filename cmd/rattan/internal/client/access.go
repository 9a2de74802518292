package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/login"
	"github.com/rattan-dev/rattan/cmd/rattan/internal/output"
	"github.com/rattan-dev/rattan/internal/auth"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

// TokenCommands returns the commands under "rattan token".
func TokenCommands() []*cobra.Command {
	return []*cobra.Command{createTokenCommand(), listTokensCommand(), revokeTokenCommand()}
}

// RevocationCommands returns those under "rattan ca" that call a server.
func RevocationCommands() []*cobra.Command {
	return []*cobra.Command{revokeCertificateCommand(), listRevocationsCommand()}
}

// WhoamiCommand returns "rattan whoami".
func WhoamiCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "whoami",
		Short:   "Say who the server takes you for, and what you may do",
		Example: "  rattan whoami --tls-ca pki/ca.pem --token-file shop-ci.token",
		Args:    cobra.NoArgs,
	}
	return connected(cmd, func(ctx context.Context, s *session, _ []string) error {
		caller, err := s.registry.GetCaller(ctx, &registryv1.GetCallerRequest{})
		if err != nil {
			return err
		}
		return s.answer(caller, output.Table([][]string{
			{"CALLER", "ROLE", "EXPIRES"}, {caller.GetName(), auth.GrantOf(caller.GetGrant()).String(), timeCell(caller.GetExpireTime())},
		}))
	})
}

// answer prints a reply, or for people a text.
func (s *session) answer(reply proto.Message, text string) error {
	if s.format != output.Tabular {
		return s.print(s.format.Message(reply))
	}
	return s.print(text, nil)
}

func timeCell(t *timestamppb.Timestamp) string {
	if t == nil {
		return ""
	}
	return t.AsTime().Format(time.RFC3339)
}

func createTokenCommand() *cobra.Command {
	var (
		allowed login.GrantFlags
		life    login.Life
	)
	cmd := &cobra.Command{
		Use:     "create NAME --role ROLE",
		Short:   "Make a token and print its secret, which cannot be shown again",
		Example: "  rattan token create shop-ci --role editor --prefix /shop --ttl 90d > shop-ci.token",
		Args:    expectArgs(1, 1),
	}
	allowed.Add(cmd, "viewer, editor, agent or admin")
	cmd.Flags().Var(&life, "ttl", "how long the token works (default for ever)")
	return connected(cmd, func(ctx context.Context, s *session, args []string) error {
		grant, err := allowed.Grant(cmd)
		if err != nil {
			return err
		}
		request := &registryv1.CreateTokenRequest{Id: args[0], Grant: grant.Proto()}
		if life > 0 {
			request.Ttl = durationpb.New(time.Duration(life))
		}
		response, err := s.registry.CreateToken(ctx, request)
		if err != nil {
			return err
		}
		return s.answer(response, output.Line(response.GetSecret())+"\n")
	})
}

func listTokensCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the tokens",
		Example: "  rattan token list",
		Args:    cobra.NoArgs,
	}
	return connected(cmd, func(ctx context.Context, s *session, _ []string) error {
		all, rows := &registryv1.ListTokensResponse{}, [][]string{{"TOKEN", "ROLE", "CREATED", "EXPIRES", "REVOKED"}}
		for more := true; more; more = all.GetNextPageToken() != "" {
			page, err := s.registry.ListTokens(ctx, &registryv1.ListTokensRequest{PageToken: all.GetNextPageToken()})
			if err != nil {
				return err
			}
			all.Tokens, all.NextPageToken = append(all.Tokens, page.GetTokens()...), page.GetNextPageToken()
		}
		for _, t := range all.GetTokens() {
			rows = append(rows, []string{t.GetId(), auth.GrantOf(t.GetGrant()).String(), timeCell(t.GetCreateTime()), timeCell(t.GetExpireTime()), timeCell(t.GetRevokeTime())})
		}
		return s.answer(all, output.Table(rows))
	})
}

func revokeTokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke NAME",
		Short:   "End a token, and the calls that it has open",
		Example: "  rattan token revoke shop-ci",
		Args:    expectArgs(1, 1),
	}
	return connected(cmd, func(ctx context.Context, s *session, args []string) error {
		token, err := s.registry.RevokeToken(ctx, &registryv1.RevokeTokenRequest{Id: args[0]})
		if err != nil {
			return err
		}
		return s.answer(token, fmt.Sprintf("token:%s is revoked\n", output.Line(token.GetId())))
	})
}

func revokeCertificateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke NAME",
		Short:   "Bar all certificates of this name for good, and end the calls that they have open",
		Example: "  rattan ca revoke shop-team",
		Args:    expectArgs(1, 1),
	}
	return connected(cmd, func(ctx context.Context, s *session, args []string) error {
		// The server takes any name, so this slip would leave the certificate working.
		if strings.HasSuffix(args[0], ".pem") {
			return errors.New("give the certificate's name, as whoami and history show it after \"certificate:\", and not its file")
		}
		revocation, err := s.registry.RevokeCertificate(ctx, &registryv1.RevokeCertificateRequest{Id: args[0]})
		if err != nil {
			return err
		}
		return s.answer(revocation, fmt.Sprintf("certificate:%s is revoked\n", output.Line(revocation.GetId())))
	})
}

func listRevocationsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoked",
		Short:   "List the names whose certificates are barred",
		Example: "  rattan ca revoked",
		Args:    cobra.NoArgs,
	}
	return connected(cmd, func(ctx context.Context, s *session, _ []string) error {
		all, rows := &registryv1.ListRevocationsResponse{}, [][]string{{"CERTIFICATE", "REVOKED"}}
		for more := true; more; more = all.GetNextPageToken() != "" {
			page, err := s.registry.ListRevocations(ctx, &registryv1.ListRevocationsRequest{PageToken: all.GetNextPageToken()})
			if err != nil {
				return err
			}
			all.Revocations, all.NextPageToken = append(all.Revocations, page.GetRevocations()...), page.GetNextPageToken()
		}
		for _, r := range all.GetRevocations() {
			rows = append(rows, []string{r.GetId(), timeCell(r.GetRevokeTime())})
		}
		return s.answer(all, output.Table(rows))
	})
}
