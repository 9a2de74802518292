package serving_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/rattan-dev/rattan/internal/serving"
	"github.com/rattan-dev/rattan/internal/serving/servingtest"
	typesv1 "github.com/rattan-dev/rattan/proto/rattan/types/v1"
	validatorv1 "github.com/rattan-dev/rattan/proto/rattan/validator/v1"
)

const serviceName = "rattan.validator.v1.ValidatorService"

// fake becomes ready or fails when told to, and panics in ValidateRecords.
type fake struct {
	validatorv1.UnimplementedValidatorServiceServer
	outcome chan error
}

func newFake() *fake { return &fake{outcome: make(chan error, 1)} }

func (f *fake) Register(registrar grpc.ServiceRegistrar) {
	validatorv1.RegisterValidatorServiceServer(registrar, f)
}

func (f *fake) Run(ctx context.Context, ready func()) error {
	for {
		select {
		case <-ctx.Done():
			return nil
		case err := <-f.outcome:
			if err != nil {
				return err
			}
			ready()
		}
	}
}

func (*fake) ValidateRecords(context.Context, *validatorv1.ValidateRecordsRequest) (*validatorv1.ValidateRecordsResponse, error) {
	panic("a private cause")
}

func patient(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func TestOnlyLoopbackNeedsNoConsent(t *testing.T) {
	for _, address := range []string{"127.0.0.1:1", "127.9.9.9:0", "[::1]:1", "[::ffff:127.0.0.1]:1", "localhost:1", "LOCALHOST.:1"} {
		if err := serving.CheckAddress(address, false); err != nil {
			t.Error(err)
		}
	}
	for _, address := range []string{":1", "0.0.0.0:1", "[::]:1", "192.0.2.1:1", "localhost.test:1", "127.0.0.1.test:1"} {
		if err := serving.CheckAddress(address, false); err == nil || !strings.Contains(err.Error(), "--insecure") {
			t.Errorf("%s: got %v", address, err)
		}
		if err := serving.CheckAddress(address, true); err != nil {
			t.Error(err)
		}
	}
	for _, address := range []string{"", "127.0.0.1", "http://localhost", "::1:1", "127.0.0.1:", "127.0.0.1:65536"} {
		if err := serving.CheckAddress(address, true); err == nil || !strings.Contains(err.Error(), "HOST:PORT") {
			t.Errorf("%q: got %v", address, err)
		}
	}
}

// Even if the guard failed, nothing would be opened: the address is on no interface, and Dial is lazy.
func TestListenAndDialRefuseOtherAddresses(t *testing.T) {
	if _, err := serving.Listen(t.Context(), "192.0.2.1:0", false); err == nil || !strings.Contains(err.Error(), "--insecure") {
		t.Errorf("Listen: got %v", err)
	}
	if _, err := serving.Dial("127.0.0.1:1,192.0.2.1:1", false); err == nil || !strings.Contains(err.Error(), "--insecure") {
		t.Errorf("Dial: got %v", err)
	}
	if _, err := serving.Dial(" , ", false); err == nil {
		t.Error("Dial took no address")
	}
}

func TestHealthFollowsReadiness(t *testing.T) {
	service := newFake()
	conn, _ := servingtest.Start(t, service)
	var watches []grpc.ServerStreamingClient[healthv1.HealthCheckResponse]
	for _, name := range []string{"", serviceName} {
		watch, err := healthv1.NewHealthClient(conn).Watch(patient(t), &healthv1.HealthCheckRequest{Service: name})
		if err != nil {
			t.Fatal(err)
		}
		watches = append(watches, watch)
	}
	for _, want := range []healthv1.HealthCheckResponse_ServingStatus{healthv1.HealthCheckResponse_NOT_SERVING, healthv1.HealthCheckResponse_SERVING} {
		for _, watch := range watches {
			if got, err := watch.Recv(); got.GetStatus() != want {
				t.Fatalf("got %v, %v; want %v", got, err, want)
			}
		}
		service.outcome <- nil
	}
}

func TestReflectionListsTheServices(t *testing.T) {
	conn, _ := servingtest.Start(t, newFake())
	stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(patient(t))
	if err == nil {
		err = stream.Send(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}})
	}
	if err != nil {
		t.Fatal(err)
	}
	reply, err := stream.Recv()
	if !slices.ContainsFunc(reply.GetListServicesResponse().GetService(), func(s *reflectionv1.ServiceResponse) bool { return s.GetName() == serviceName }) {
		t.Errorf("got %v, %v", reply, err)
	}
}

func TestPanicsAndBadRequestsBecomeErrors(t *testing.T) {
	conn, _ := servingtest.Start(t, newFake())
	client := validatorv1.NewValidatorServiceClient(conn)
	if _, err := client.ValidateRecords(patient(t), &validatorv1.ValidateRecordsRequest{}); status.Code(err) != codes.Internal || strings.Contains(err.Error(), "private") {
		t.Errorf("a panic: got %v", err)
	}
	for want, sections := range map[codes.Code][]*typesv1.Section{
		codes.InvalidArgument:   make([]*typesv1.Section, 10_001),
		codes.ResourceExhausted: {{Text: strings.Repeat("a", serving.MaxRequestSize)}},
	} {
		if _, err := client.ValidateSections(patient(t), &validatorv1.ValidateSectionsRequest{Sections: sections}); status.Code(err) != want {
			t.Errorf("got %v, want %v", err, want)
		}
	}
}

func TestDialFindsTheServerAndAFailingServiceStopsIt(t *testing.T) {
	listen := func() net.Listener {
		listener, err := serving.Listen(t.Context(), "127.0.0.1:0", false)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = listener.Close() })
		return listener
	}
	rude, listener := listen(), listen()
	go func() {
		for conn, err := rude.Accept(); err == nil; conn, err = rude.Accept() {
			_ = conn.Close()
		}
	}()
	service, done := newFake(), make(chan error, 1)
	go func() { done <- serving.Serve(t.Context(), servingtest.Logger(t), []net.Listener{listener}, service) }()

	conn, err := serving.Dial(rude.Addr().String()+", "+listener.Addr().String(), false)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	// The stream stays open, and must not keep the server from stopping.
	watch, err := healthv1.NewHealthClient(conn).Watch(t.Context(), &healthv1.HealthCheckRequest{})
	if err == nil {
		_, err = watch.Recv()
	}
	if err != nil {
		t.Fatal(err)
	}
	failure := errors.New("the disk is full")
	service.outcome <- failure
	select {
	case err := <-done:
		if !errors.Is(err, failure) {
			t.Errorf("got %v", err)
		}
	case <-patient(t).Done():
		t.Error("the server did not stop")
	}
}

func TestChunksKeepEverythingWithinTheLimits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, most := range []int{1, 300, serving.ChunkSize / 3, 2 * serving.ChunkSize} {
		sizes := make([]int, 25_000)
		for i := range sizes {
			sizes[i] = random.IntN(most)
		}
		var joined []int
		for chunk := range serving.Chunks(sizes, func(size int) int { return size }) {
			total := 0
			for _, size := range chunk {
				total += size
			}
			joined = append(joined, chunk...)
			if len(chunk) == 0 || len(chunk) > 10_000 || len(chunk) > 1 && total > serving.ChunkSize {
				t.Fatalf("a chunk has %d items and %d bytes", len(chunk), total)
			}
			if next := len(joined); next < len(sizes) && len(chunk) < 10_000 && total+sizes[next] < serving.ChunkSize*9/10 {
				t.Fatalf("a chunk ends after %d bytes, with room for the next item", total)
			}
		}
		if !slices.Equal(joined, sizes) {
			t.Fatal("items were lost or moved")
		}
	}
	if chunks := slices.Collect(serving.TextChunks(nil)); len(chunks) > 0 {
		t.Errorf("nothing became %v", chunks)
	}
}

func TestCutTextCutsBetweenCharacters(t *testing.T) {
	for _, text := range []string{"", "a" + strings.Repeat("𝄞", serving.ChunkSize/2)} {
		pieces := slices.Collect(serving.CutText(text))
		if len(pieces) == 0 || strings.Join(pieces, "") != text {
			t.Errorf("%d pieces do not make up the text", len(pieces))
		}
		for _, piece := range pieces {
			if len(piece) > serving.ChunkSize || !utf8.ValidString(piece) {
				t.Errorf("a piece of %d bytes is too long, or is not UTF-8", len(piece))
			}
		}
	}
}
