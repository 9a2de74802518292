package gateway

import (
	"context"
	"net/http"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	registrystubs "github.com/rattan-dev/rattan/gateway/internal/stubs/rattan/registry/v1"
	rendererstubs "github.com/rattan-dev/rattan/gateway/internal/stubs/rattan/renderer/v1"
	validatorstubs "github.com/rattan-dev/rattan/gateway/internal/stubs/rattan/validator/v1"
	"github.com/rattan-dev/rattan/internal/auth"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
)

// maxReplySize replaces gRPC's 4 MiB, whatever the connection was dialled with.
const maxReplySize = 64 << 20

// backend is one of the services behind the gateway.
type backend struct {
	name     string
	service  protoreflect.ServiceDescriptor
	conn     grpc.ClientConnInterface
	register func(context.Context, *runtime.ServeMux) error
}

// newBackends lists the services in the order of registration. Of two routes that match, the later
// wins, so the renderer's /v1/groups/{id}:render must follow the registry's /v1/groups/{id=**}.
func newBackends(registry, renderer, validator grpc.ClientConnInterface) []backend {
	return []backend{{
		name: "registry", conn: registry,
		service: registryv1.File_rattan_registry_v1_registry_proto.Services().Get(0),
		register: func(ctx context.Context, mux *runtime.ServeMux) error {
			return registrystubs.RegisterRegistryServiceHandlerClient(ctx, mux, registryv1.NewRegistryServiceClient(roomyConn{registry}))
		},
	}, {
		name: "renderer", conn: renderer,
		service: rendererv1.File_rattan_renderer_v1_renderer_proto.Services().Get(0),
		register: func(ctx context.Context, mux *runtime.ServeMux) error {
			return rendererstubs.RegisterRendererServiceHandlerClient(ctx, mux, rendererv1.NewRendererServiceClient(roomyConn{renderer}))
		},
	}, {
		name: "validator", conn: validator,
		service: validatorv1.File_rattan_validator_v1_validator_proto.Services().Get(0),
		register: func(ctx context.Context, mux *runtime.ServeMux) error {
			return validatorstubs.RegisterValidatorServiceHandlerClient(ctx, mux, validatorv1.NewValidatorServiceClient(roomyConn{validator}))
		},
	}}
}

// roomyConn takes replies of up to maxReplySize, and sends the credentials of the gateway's client.
type roomyConn struct{ conn grpc.ClientConnInterface }

func (c roomyConn) Invoke(ctx context.Context, method string, request, reply any, options ...grpc.CallOption) error {
	return c.conn.Invoke(auth.Forward(ctx), method, request, reply, append(options, grpc.MaxCallRecvMsgSize(maxReplySize))...)
}

func (c roomyConn) NewStream(ctx context.Context, stream *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return c.conn.NewStream(auth.Forward(ctx), stream, method, append(options, grpc.MaxCallRecvMsgSize(maxReplySize))...)
}

// route is an HTTP binding of an RPC.
type route struct {
	method string
	path   string
	// body is the request's field that the body fills, "*" for the whole request, or "" for none.
	body string
	rpc  protoreflect.MethodDescriptor
}

func routesOf(backends []backend) []route {
	var routes []route
	for _, b := range backends {
		for i := range b.service.Methods().Len() {
			rpc := b.service.Methods().Get(i)
			rule, _ := proto.GetExtension(rpc.Options(), annotations.E_Http).(*annotations.HttpRule)
			routes = append(routes, bindings(rpc, rule)...)
		}
	}
	return routes
}

func bindings(rpc protoreflect.MethodDescriptor, rule *annotations.HttpRule) (routes []route) {
	for method, path := range map[string]string{
		http.MethodGet: rule.GetGet(), http.MethodPut: rule.GetPut(), http.MethodPost: rule.GetPost(),
		http.MethodPatch: rule.GetPatch(), http.MethodDelete: rule.GetDelete(),
	} {
		if path != "" {
			routes = append(routes, route{method: method, path: plainPath(path), body: rule.GetBody(), rpc: rpc})
		}
	}
	for _, other := range rule.GetAdditionalBindings() {
		routes = append(routes, bindings(rpc, other)...)
	}
	return routes
}

// plainPath spells both {id=**} and {id=*} as {id}.
func plainPath(pattern string) string {
	return strings.ReplaceAll(strings.ReplaceAll(pattern, "=**}", "}"), "=*}", "}")
}

func (r route) String() string { return r.method + " " + r.path }

// record returns the request's field that the body fills, or nil.
func (r route) record() protoreflect.FieldDescriptor {
	return r.rpc.Input().Fields().ByName(protoreflect.Name(r.body))
}

// inPath reports whether the path fills a field of the request.
func (r route) inPath(field protoreflect.FieldDescriptor) bool {
	return strings.Contains(r.path, "{"+string(field.Name())+"}")
}
