package e2e_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	consulapi "github.com/hashicorp/consul/api"

	"github.com/rattan-dev/rattan/e2e/harness"
	"github.com/rattan-dev/rattan/internal/catalogtest"
	"github.com/rattan-dev/rattan/internal/registrytest"
	registryv1 "github.com/rattan-dev/rattan/proto/rattan/registry/v1"
)

const manyServices = 10_000

// followed is a "rattan serve" that follows a large catalog through a relay.
type followed struct {
	registry registryv1.RegistryServiceClient
	relay    *catalogtest.Relay
	pid      int
}

// follow measures the first read of a catalog, and two resyncs in which nothing changes.
func follow(b *testing.B, source, url, token string) *followed {
	relay := catalogtest.StartRelay(b, url)
	c := harness.StartControlPlane(b, harness.Options{Binary: binary})
	c.Apply(c.Group())
	c.Servers[0].Restart("--"+source, relay.URL, "--"+source+"-token", token)
	f := &followed{registry: harness.DialRegistry(b, c.Registry), relay: relay, pid: c.Servers[0].PID()}
	f.measure(b, "first read", 1, 0, func(int) {
		harness.Eventually(b, func() error {
			store, err := f.registry.GetStore(b.Context(), &registryv1.GetStoreRequest{})
			if acls := store.GetRecords()["acls"]; err == nil && acls < manyServices {
				return fmt.Errorf("%d routes are stored", acls)
			}
			return err
		})
	})
	time.Sleep(10 * time.Second) // for the renderer
	f.measure(b, "idle minute", 1, 0, func(int) { time.Sleep(time.Minute) })
	return f
}

func (f *followed) cpu(b *testing.B) time.Duration {
	stat := strings.Fields(string(registrytest.Must(os.ReadFile(fmt.Sprintf("/proc/%d/stat", f.pid)))(b)))
	user, system := registrytest.Must(strconv.Atoi(stat[13]))(b), registrytest.Must(strconv.Atoi(stat[14]))(b)
	return time.Duration(user+system) * 10 * time.Millisecond
}

// measure reports what a step takes. What goes on in the pause after it counts too, but for the time.
func (f *followed) measure(b *testing.B, name string, count int, pause time.Duration, step func(i int)) {
	b.Run(name, func(b *testing.B) {
		f.relay.Take()
		cpu, times := f.cpu(b), make([]time.Duration, count)
		for i := range times {
			began := time.Now()
			step(i)
			times[i] = time.Since(began)
			time.Sleep(pause)
		}
		slices.Sort(times)
		requests, connections := f.relay.Take()
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(times[count/2].Seconds()*1000, "median-ms")
		b.ReportMetric(times[count-1].Seconds()*1000, "worst-ms")
		b.ReportMetric((f.cpu(b)-cpu).Seconds()*1000/float64(count), "cpu-ms/op")
		b.ReportMetric(float64(len(requests))/float64(count), "requests/op")
		b.ReportMetric(float64(connections), "new-connections")
	})
}

func (f *followed) await(b *testing.B, service string, want int, state registryv1.Task_State) {
	registrytest.Eventually(b, fmt.Sprint(want, " tasks of ", service, " in ", state), func() bool {
		tasks := registrytest.Must(f.registry.ListTasks(b.Context(), &registryv1.ListTasksRequest{App: "/" + service}))(b).GetTasks()
		return len(slices.DeleteFunc(tasks, func(task *registryv1.Task) bool { return task.GetState() != state })) == want
	})
}

func BenchmarkConsul(b *testing.B) {
	catalogtest.IsolateBenchmark(b, func(b *testing.B) {
		const nodes = 500
		consul := catalogtest.StartConsul(b, "")
		// The nodes have no agents, so nothing runs the checks.
		register := func(service int, id, status string) {
			name := fmt.Sprint("s", service)
			consul.Put(catalogtest.WithCheck(catalogtest.ConsulInstance(fmt.Sprint("n", service%nodes), name, name+id, 1000, "rattan.host="+name+".test"), status))
		}
		for i := range manyServices {
			register(i, "", consulapi.HealthPassing)
		}
		token, _ := consul.Token("rattan", catalogtest.ConsulRead)
		f := follow(b, "consul", consul.URL, token)
		f.measure(b, "check turns critical", 20, 200*time.Millisecond, func(i int) {
			register(i, "", consulapi.HealthCritical)
			f.await(b, fmt.Sprint("s", i), 0, registryv1.Task_STATE_RUNNING)
		})
		// An agent's checks begin as critical.
		f.measure(b, "critical instance is added", 20, time.Second, func(i int) {
			register(300+i, "-more", consulapi.HealthCritical)
			f.await(b, fmt.Sprint("s", 300+i), 1, registryv1.Task_STATE_UNHEALTHY)
		})
		f.measure(b, "passing instance is added", 20, time.Second, func(i int) {
			register(100+i, "-more", consulapi.HealthPassing)
			f.await(b, fmt.Sprint("s", 100+i), 2, registryv1.Task_STATE_RUNNING)
		})
		f.measure(b, "instance without checks is added", 10, 3*time.Second, func(i int) {
			name := fmt.Sprint("s", 200+i)
			consul.Put(catalogtest.ConsulInstance(fmt.Sprint("n", i*nodes/10), name, name+"-bare", 1000, "rattan.host="+name+".test"))
			f.await(b, name, 2, registryv1.Task_STATE_RUNNING)
		})
	}, binaryVariable+"="+binary)
}

func BenchmarkNomad(b *testing.B) {
	catalogtest.IsolateBenchmark(b, func(b *testing.B) {
		const perJob = 250
		nomad := catalogtest.StartNomad(b)
		names := make([]string, manyServices)
		for i := range names {
			names[i] = fmt.Sprint("s", i)
		}
		for some := range slices.Chunk(names, perJob) {
			nomad.RunServices(some[0], some...)
		}
		nomad.AwaitServices(names...)
		token, _ := nomad.Token("rattan", catalogtest.NomadRead)
		f := follow(b, "nomad", nomad.URL, token)
		f.measure(b, "job adds an instance", 10, time.Second, func(i int) {
			nomad.RunServices(fmt.Sprint("more", i), fmt.Sprint("s", i))
			f.await(b, fmt.Sprint("s", i), 2, registryv1.Task_STATE_RUNNING)
		})
		f.measure(b, "job is stopped", 10, time.Second, func(i int) {
			nomad.Stop(fmt.Sprint("more", i))
			f.await(b, fmt.Sprint("s", i), 1, registryv1.Task_STATE_RUNNING)
		})
	}, binaryVariable+"="+binary)
}
