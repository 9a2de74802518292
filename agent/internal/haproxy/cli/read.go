package cli

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rattan-dev/rattan/agent/internal/haproxy/plan"
)

// ShowInfo is the command whose reply ParseInfo reads.
const ShowInfo = "show info"

const showServers = "show servers state"

// Info is what a worker says of itself.
type Info struct {
	PID, MaxConnections  int
	Version, Description string
	Stopping             bool
	Uptime               time.Duration
}

// ParseInfo reads the reply to ShowInfo.
func ParseInfo(reply string) Info {
	var info Info
	for line := range strings.Lines(reply) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), ": "); name {
		case "Pid":
			info.PID, _ = strconv.Atoi(value)
		case "Uptime_sec":
			info.Uptime, _ = time.ParseDuration(value + "s")
		case "Maxconn":
			info.MaxConnections, _ = strconv.Atoi(value)
		case "Version":
			info.Version, _, _ = strings.Cut(value, "-")
		case "description":
			info.Description = value
		case "Stopping":
			info.Stopping = value != "0"
		}
	}
	return info
}

// Dump is a worker's maps and servers.
type Dump struct {
	Maps    map[string]map[string]string
	Servers map[plan.ServerID]plan.Server
	// Duplicates removes the entries that repeat an earlier key.
	Duplicates []plan.Command
}

// Read asks a worker for all its maps and servers.
func Read(ctx context.Context, w Worker) (Dump, error) {
	dump := Dump{Maps: map[string]map[string]string{}, Servers: map[plan.ServerID]plan.Server{}}
	var files, commands []string
	err := w.Do(ctx, []string{"show map"}, func(_ int, line string) {
		// "3 (routes/http.map) pattern loaded from ..."
		if words := strings.Fields(line); len(words) > 1 && words[0] != "#" && strings.HasPrefix(words[1], "(") && strings.HasSuffix(words[1], ")") {
			file := strings.Trim(words[1], "()")
			if strings.HasPrefix(file, "/") {
				return // A template's own map. The agent's are named relative to the config.
			}
			files, commands = append(files, file), append(commands, "show map #"+words[0])
			dump.Maps[file] = map[string]string{}
		}
	})
	if err != nil {
		return dump, err
	}
	var unreadable error
	err = w.Do(ctx, append(commands, showServers), func(command int, line string) {
		if command < len(files) && !dump.addEntry(files[command], line) || command == len(files) && !dump.addServer(line) {
			unreadable = fmt.Errorf("HAProxy's state has a line that is not understood: %.200q", line)
		}
	})
	if err != nil {
		return dump, err
	}
	return dump, unreadable
}

// ReadDown asks a worker for the servers that are in service, and that their checks have taken down.
func ReadDown(ctx context.Context, w Worker) (down []plan.ServerID, err error) {
	err = w.Do(ctx, []string{showServers}, func(_ int, line string) {
		if id, server, ok := parseServer(line); ok && server.Checking && !server.Maint && strings.Fields(line)[healthColumn] == healthStopped {
			down = append(down, id)
		}
	})
	return down, err
}

// addEntry reads "0x55d0c0 KEY VALUE".
func (d *Dump) addEntry(file, line string) bool {
	reference, rest, _ := strings.Cut(line, " ")
	key, value, _ := strings.Cut(rest, " ")
	if !strings.HasPrefix(reference, "0x") {
		return false
	}
	if _, repeated := d.Maps[file][key]; repeated {
		d.Duplicates = append(d.Duplicates, plan.Command{Op: plan.DeleteEntry, Entry: plan.EntryID{Map: file, Key: "#" + reference}})
	} else {
		d.Maps[file][key] = value
	}
	return true
}

// The columns and flags of "show servers state", format 1.
const (
	backendColumn = 1
	serverColumn  = 3
	addressColumn = 4
	healthColumn  = 5
	adminColumn   = 6
	weightColumn  = 7
	checkColumn   = 13
	portColumn    = 18

	forcedMaint     = 0x01
	forcedDrain     = 0x08
	unresolvedMaint = 0x20
	healthStopped   = "0"
	healthRunning   = 2
	checkConfigured = 0x02
	checkEnabled    = 0x04
)

func (d *Dump) addServer(line string) bool {
	if line == "1" || strings.HasPrefix(line, "#") {
		return true
	}
	id, server, ok := parseServer(line)
	// The clones let the line be freed.
	d.Servers[plan.ServerID{Backend: strings.Clone(id.Backend), Name: strings.Clone(id.Name)}] = server
	return ok
}

func parseServer(line string) (id plan.ServerID, server plan.Server, ok bool) {
	// Unlike strings.Fields, this allocates nothing for each of many thousand lines.
	words := slices.AppendSeq(make([]string, 0, 32), strings.FieldsSeq(line))
	if len(words) <= portColumn {
		return id, server, false
	}
	ok = true
	number := func(column int) uint16 {
		n, err := strconv.ParseUint(words[column], 10, 16)
		ok = ok && err == nil
		return uint16(n)
	}
	addr, _ := netip.ParseAddr(words[addressColumn]) // "-" for none
	admin, check := number(adminColumn), number(checkColumn)
	maint := admin&(forcedMaint|unresolvedMaint) != 0
	server = plan.Server{
		Address: netip.AddrPortFrom(addr, number(portColumn)), Weight: uint32(number(weightColumn)),
		Maint: maint, Drain: admin&forcedDrain != 0,
		Checking: check&checkEnabled != 0,
		Stranded: !maint && check&checkConfigured == 0 && number(healthColumn) != healthRunning,
	}
	return plan.ServerID{Backend: words[backendColumn], Name: words[serverColumn]}, server, ok
}
