package renderer_test

import (
	"context"
	"encoding/json"
	"log/slog"
	"net/http"
	"strings"

	"github.com/rattan-dev/rattan/gateway"
	"github.com/rattan-dev/rattan/internal/registrytest"
	"github.com/rattan-dev/rattan/internal/serving"
)

// configOverREST reads the default group's haproxy.cfg through a gateway.
func (r *replica) configOverREST(p *plane) string {
	t := r.t
	g := registrytest.Must(gateway.New(gateway.Config{Log: slog.New(slog.DiscardHandler)}, p.registry, r.conn, p.validator))(t)
	listener := registrytest.Must(serving.Listen(t.Context(), "127.0.0.1:0", false))(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go func() { _ = g.Serve(ctx, listener) }() // A failure shows in the reply.
	reply, err := http.Get("http://" + listener.Addr().String() + "/v1/groups/default:render")
	if err != nil {
		t.Fatal(err)
	}
	defer reply.Body.Close()
	var config strings.Builder
	for parts := json.NewDecoder(reply.Body); parts.More(); {
		var part struct{ Result struct{ File, Text string } }
		if registrytest.Must(0, parts.Decode(&part))(t); part.Result.File == "haproxy.cfg" {
			config.WriteString(part.Result.Text)
		}
	}
	return config.String()
}
