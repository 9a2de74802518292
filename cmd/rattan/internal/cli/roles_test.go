package cli_test

import (
	"net/http"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/rattan-dev/rattan/internal/auth"
	"github.com/rattan-dev/rattan/internal/registrytest"
)

// served asks a server for all of its RPCs.
func (s *secured) served(address string) (methods []string) {
	stream := registrytest.Must(reflectionv1.NewServerReflectionClient(s.admin().dial(address)).ServerReflectionInfo(s.t.Context()))(s.t)
	if err := stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}); err != nil {
		s.t.Fatal(err)
	}
	for _, service := range registrytest.Must(stream.Recv())(s.t).GetListServicesResponse().GetService() {
		described := registrytest.Must(protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(service.GetName())))(s.t).(protoreflect.ServiceDescriptor)
		for i := range described.Methods().Len() {
			methods = append(methods, "/"+service.GetName()+"/"+string(described.Methods().Get(i).Name()))
		}
	}
	_ = stream.CloseSend()
	return methods
}

type holder struct {
	name string
	role auth.Role
	*user
}

func (s *secured) everyRole() []holder {
	revoked := s.withToken("gone", "--role", "admin")
	s.admin().run("", "token", "revoke", "gone").expect(s.t, 0)
	all := []holder{
		{"nobody", "", s.user("", "")},
		{"a service", auth.Service, s.user("server", "")}, {"a gateway", auth.Gateway, s.user("gateway", "")},
	}
	// Once a newer token is known at a server, so is the revocation.
	all = append(all, holder{"a viewer's token", auth.Viewer, s.withToken("viewer", "--role", "viewer")}, holder{"a revoked token", "", revoked})
	for role, flags := range map[auth.Role]string{auth.Viewer: "", auth.Editor: "--prefix /shop", auth.Agent: "--group default", auth.Admin: ""} {
		name, grant := "an-"+string(role), strings.Fields("--role "+string(role)+" "+flags)
		all = append(all, holder{name + " token", role, s.withToken(name, grant...)}, holder{name + " certificate", role, s.withCertificate(name, grant...)})
	}
	return all
}

func TestEveryRPCAndRouteIsHeldToTheRoles(t *testing.T) {
	t.Parallel()
	for shape, start := range map[string]func(*testing.T) *secured{
		"one process": func(t *testing.T) *secured { return secureServer(t) }, "four": secureServices,
	} {
		t.Run(shape, func(t *testing.T) {
			t.Parallel()
			s := start(t)
			holders, byName := s.everyRole(), map[string]string{}
			for _, address := range slices.Compact([]string{s.registry, s.renderer, s.validator}) {
				methods := s.served(address)
				for _, method := range methods {
					if strings.HasPrefix(method, "/rattan.") || path.Base(method) == "Check" {
						byName[path.Base(method)] = method
					}
				}
				for _, h := range holders {
					walkRPCs(t, h, address, methods)
				}
			}
			routes := map[string]string{
				"GET /api/state": "ListApps", "GET /api/services": "ListAcls", "POST /api/services": "PutBambooService", "PUT /api/services/shop": "PutBambooService",
				"DELETE /api/services/shop": "DeleteBambooService", "POST /api/marathon/event_callback": "RefreshSource",
				"GET /": "Check", "GET /console/main.js": "Check", "GET /v1": "GetCaller", "GET /openapi.json": "GetCaller", "GET /v1/no-such-route": "GetCaller",
				"GET /healthz": "Check", "GET /readyz": "Check", "GET /status": "Check",
			}
			for _, line := range regexp.MustCompile(`(?m)^(\w+) +(/v1/\S+) +(\w+)$`).FindAllStringSubmatch(s.admin().expect("GET /v1", http.StatusOK, ""), -1) {
				routes[line[1]+" "+regexp.MustCompile(`\{\w+\}`).ReplaceAllString(line[2], "shop")] = line[3]
			}
			if len(byName) < 50 || len(routes) < 50 {
				t.Fatalf("only %d RPCs and %d routes were found", len(byName), len(routes))
			}
			for _, h := range holders {
				for request, rpc := range routes {
					walkRoute(t, h, request, byName[rpc])
				}
			}
		})
	}
}

func wantedRefusal(role auth.Role, method string) codes.Code {
	switch {
	case role.MayCall(method):
		return codes.OK
	case role == "":
		return codes.Unauthenticated
	}
	return codes.PermissionDenied
}

func walkRPCs(t *testing.T, h holder, address string, methods []string) {
	conn := h.dial(address)
	for _, method := range methods {
		err := callEmpty(t.Context(), conn, method)
		got := status.Code(err)
		// Any other answer comes from behind the guard.
		if !slices.Contains([]codes.Code{codes.Unauthenticated, codes.PermissionDenied, codes.Unavailable, codes.Unimplemented, codes.DeadlineExceeded}, got) {
			got = codes.OK
		}
		if want := wantedRefusal(h.role, method); got != want {
			t.Errorf("%s called %s: got %v, want %v", h.name, method, err, want)
		}
	}
}

func walkRoute(t *testing.T, h holder, request, method string) {
	role := h.role
	if role.IsServer() {
		role = ""
	}
	got := h.status(request)
	refusal := map[int]codes.Code{http.StatusUnauthorized: codes.Unauthenticated, http.StatusForbidden: codes.PermissionDenied}[got]
	if want := wantedRefusal(role, method); refusal != want || got >= http.StatusInternalServerError {
		t.Errorf("%s sent %s: got status %d, want %v", h.name, request, got, want)
	}
}
