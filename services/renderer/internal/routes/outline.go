package routes

import (
	"slices"
	"strings"
)

// Bind is an address that a frontend listens on, as it is written.
type Bind struct {
	Frontend, Address string
	TLS               bool
}

// Server is a "server" line.
type Server struct {
	Name, Address string
	// Options are the line's other words.
	Options []string
}

// Outline is where a config listens, and whom it sends to.
type Outline struct {
	Binds []Bind
	// Servers and TCP are by the name of a frontend or backend.
	Servers map[string][]Server
	TCP     map[string]bool
}

// ParseOutline passes over what it does not know, as Parse does.
func ParseOutline(config string) Outline {
	o := Outline{Servers: map[string][]Server{}, TCP: map[string]bool{}}
	// The defaults have the name "", and HAProxy's own default mode is TCP.
	kind, name := "", ""
	o.TCP[""] = true
	for line := range strings.Lines(config) {
		words := split(line)
		switch {
		case len(words) == 0:
		case opensSection(words[0]):
			if kind, name = words[0], ""; kind == "defaults" {
				o.TCP[""] = true
			} else if len(words) > 1 {
				name = strings.Trim(words[1], `"'`)
				o.TCP[name] = o.TCP[""]
			}
			// Old configs have the address after the name.
			if len(words) > 2 && words[2] != "from" && takesRequests(kind) {
				o.Binds = append(o.Binds, Bind{Frontend: name, Address: words[2]})
			}
		case len(words) == 1:
		case words[0] == "mode" && (kind == "defaults" || takesRequests(kind)):
			o.TCP[name] = words[1] == "tcp"
		case words[0] == "bind" && takesRequests(kind):
			for address := range strings.SplitSeq(strings.Trim(words[1], `"'`), ",") {
				o.Binds = append(o.Binds, Bind{Frontend: name, Address: address, TLS: slices.Contains(words[2:], "ssl")})
			}
		case words[0] == "server" && len(words) > 2 && (kind == "backend" || kind == "listen"):
			o.Servers[name] = append(o.Servers[name], Server{Name: words[1], Address: words[2], Options: words[3:]})
		}
	}
	return o
}
