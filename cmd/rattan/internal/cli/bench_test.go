package cli_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/rattan-dev/rattan/cmd/rattan/internal/roles"
	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/serving"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
	rendererv1 "github.com/rattan-dev/rattan/proto/rattan/renderer/v1"
)

// These run "rattan serve" inside the test, so that -cpuprofile sees it, and its clients too.

const benchApps = 10_000

type benchServer struct {
	b          *testing.B
	grpc, http string
	stop       func()
}

func startBenchServer(b *testing.B, dir string) *benchServer {
	ctx, cancel := context.WithCancel(b.Context())
	grpcListener := registrytest.Must(serving.Listen(ctx, "127.0.0.1:0", false))(b)
	httpListener := registrytest.Must(serving.Listen(ctx, "127.0.0.1:0", false))(b)
	done := make(chan error, 1)
	go func() {
		done <- roles.All(ctx, roles.Config{DataDir: dir, Log: slog.New(slog.DiscardHandler)}, grpcListener, httpListener)
	}()
	s := &benchServer{b: b, grpc: grpcListener.Addr().String(), http: httpListener.Addr().String(), stop: sync.OnceFunc(func() {
		cancel()
		registrytest.Must(0, <-done)(b)
	})}
	b.Cleanup(s.stop)
	return s
}

func (s *benchServer) dial() *serving.Replicas {
	conn := registrytest.Must(serving.Dial(s.grpc, false))(s.b)
	s.b.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (s *benchServer) awaitRendered() {
	conn := s.dial()
	request := &rendererv1.WaitForAgentsRequest{Revision: registrytest.NewClient(s.b, conn).Revision()}
	if !registrytest.Must(rendererv1.NewRendererServiceClient(conn).WaitForAgents(s.b.Context(), request))(s.b).GetComplete() {
		s.b.Fatal("the records were not rendered")
	}
}

func (s *benchServer) fill() {
	request := &registryv1.ApplyRequest{Records: registrytest.Records(s.b,
		`{kind: ProxyGroup, id: default, listeners: [{name: http, bind: "127.0.0.1:80"}], defaultAcl: {hosts: ["{{.Env.SUBDOMAIN}}.test"]}}`)}
	for i := range benchApps {
		app := &registryv1.App{Id: fmt.Sprint("/app-", i), Env: map[string]string{"SUBDOMAIN": fmt.Sprint("app-", i)}}
		request.Records = append(request.Records, &registryv1.Record{Kind: &registryv1.Record_App{App: app}})
		for n := range 3 {
			request.Records = append(request.Records, &registryv1.Record{Kind: &registryv1.Record_Task{Task: benchTask(i, n, 1)}})
		}
	}
	registrytest.Must(registryv1.NewRegistryServiceClient(s.dial()).Apply(s.b.Context(), request))(s.b)
	s.awaitRendered()
}

func benchTask(app, n int, port uint32) *registryv1.Task {
	return &registryv1.Task{Id: fmt.Sprintf("app-%d.%d", app, n), App: fmt.Sprint("/app-", app), Host: "127.0.0.1", Ports: []uint32{port}}
}

// measure starts the clock. What it returns reports processor time, which other work on the machine disturbs less.
func measure(b *testing.B) (report func()) {
	spent := func() int64 {
		var usage syscall.Rusage
		registrytest.Must(0, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))(b)
		return usage.Utime.Nano() + usage.Stime.Nano()
	}
	runtime.GC()
	var memory runtime.MemStats
	runtime.ReadMemStats(&memory)
	b.ReportAllocs()
	b.ResetTimer()
	start := spent()
	return func() {
		b.ReportMetric(float64(spent()-start)/float64(b.N), "cpu-ns/op")
		b.ReportMetric(float64(memory.HeapAlloc)/1e6, "heap-MB")
	}
}

func BenchmarkWritesFrom64Clients(b *testing.B) {
	s := startBenchServer(b, b.TempDir())
	s.fill()
	var next atomic.Uint32
	b.SetParallelism(max(1, 64/runtime.GOMAXPROCS(0)))
	defer measure(b)()
	b.RunParallel(func(pb *testing.PB) {
		registry := registryv1.NewRegistryServiceClient(s.dial())
		for pb.Next() {
			i := next.Add(1)
			if _, err := registry.PutTask(b.Context(), &registryv1.PutTaskRequest{Task: benchTask(int(i%benchApps), 0, 2+i/benchApps)}); err != nil {
				b.Error(err)
			}
		}
	})
}

func BenchmarkFromRESTToAnAgentsStream(b *testing.B) {
	s := startBenchServer(b, b.TempDir())
	s.fill()
	stream := registrytest.Must(rendererv1.NewRendererServiceClient(s.dial()).Subscribe(b.Context()))(b)
	hello := &rendererv1.Hello{AgentId: "a", Target: "groups/default"}
	registrytest.Must(0, stream.Send(&rendererv1.SubscribeRequest{Message: &rendererv1.SubscribeRequest_Hello{Hello: hello}}))(b)
	take := func() {
		var part *rendererv1.Update
		for !part.GetComplete() {
			part = registrytest.Must(stream.Recv())(b).GetUpdate()
		}
		report := &rendererv1.Report{Sequence: part.GetSequence(), Received: part.GetVersion(), Live: part.GetVersion()}
		registrytest.Must(0, stream.Send(&rendererv1.SubscribeRequest{Message: &rendererv1.SubscribeRequest_Report{Report: report}}))(b)
	}
	take()
	defer measure(b)()
	for i := 0; b.Loop(); i++ {
		body := fmt.Sprintf(`{"app": "/app-%d", "host": "127.0.0.1", "ports": [%d]}`, i%benchApps, 2+i/benchApps)
		url := fmt.Sprintf("http://%s/v1/tasks/app-%d.0", s.http, i%benchApps)
		response, err := http.DefaultClient.Do(registrytest.Must(http.NewRequestWithContext(b.Context(), http.MethodPut, url, strings.NewReader(body)))(b))
		if err != nil {
			b.Fatal(err)
		}
		reply, err := io.ReadAll(response.Body)
		if response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
			b.Fatalf("%s, %v", reply, err)
		}
		take()
	}
}

func BenchmarkApplyAndRender(b *testing.B) {
	defer measure(b)()
	for b.Loop() {
		s := startBenchServer(b, b.TempDir())
		s.fill()
		s.stop()
	}
}

func BenchmarkStart(b *testing.B) {
	dir := b.TempDir()
	s := startBenchServer(b, dir)
	s.fill()
	s.stop()
	defer measure(b)()
	for b.Loop() {
		s := startBenchServer(b, dir)
		s.awaitRendered()
		s.stop()
	}
}
