package plan

import (
	"fmt"
	"strings"

	"github.com/rattan-dev/rattan/internal/haproxycfg"
	"github.com/rattan-dev/rattan/internal/routing"
)

// Op is a kind of runtime command.
type Op int

// The runtime commands that plans use.
const (
	AddServer Op = iota
	EnableChecks
	MarkUp
	MarkDown
	SetWeight
	SetPort
	Enable
	Retire
	DeleteServer
	AddEntry
	SetEntry
	DeleteEntry
	// AwaitThreads returns once each of HAProxy's threads has finished what it was doing.
	AwaitThreads

	// These are about a file of certificates.
	NewFile
	SetFile
	CommitFile
	AbortFile
	DeleteFile
	ListFile
	UnlistFile
)

// EntryID names an entry of a map.
type EntryID struct{ Map, Key string }

// Command is one line for the runtime API.
type Command struct {
	Op Op
	// For is the rendered backend that the command serves. Once a command has failed, the later
	// phases leave that backend out, so no route leads to servers that are not there.
	For string

	ID     ServerID
	Server Server

	Entry EntryID
	Value string

	Store, File string
	// Payload is whole lines that follow the command, none of them empty.
	Payload string
}

// Line spells the command as HAProxy is sent it.
func (c Command) Line() string {
	if c.Payload == "" {
		return c.spell()
	}
	return c.spell() + " <<\n" + c.Payload
}

// String spells the command for a log, without its payload or a credential.
func (c Command) String() string {
	if haproxycfg.IsSecretEntry(c.Entry.Map, c.Entry.Key) {
		c.Value = routing.Mask
	}
	return c.spell()
}

func (c Command) spell() string {
	if c.File != "" {
		line, _ := c.fileCommand()
		return line
	}
	id, key := escape(c.ID.String()), escape(c.Entry.Key)
	switch c.Op {
	case AddServer:
		words := []string{fmt.Sprintf("add server %s %s weight %d", id, c.Server.Address, c.Server.Weight)}
		return strings.Join(append(words, c.Server.Options.words()...), " ")
	case EnableChecks:
		return "enable health " + id
	case MarkUp:
		return "set server " + id + " health up"
	case MarkDown:
		return "set server " + id + " health down"
	case SetWeight:
		return fmt.Sprintf("set server %s weight %d", id, c.Server.Weight)
	case SetPort:
		return fmt.Sprintf("set server %s addr %s port %d", id, c.Server.Address.Addr(), c.Server.Address.Port())
	case Enable:
		return "set server " + id + " state ready"
	case Retire:
		return "set server " + id + " state maint"
	case DeleteServer:
		return "del server " + id
	case AwaitThreads:
		// HAProxy stops all threads before it looks for a server to delete, and has no other way to ask.
		return "del server " + nowhere + "/none"
	case AddEntry:
		return "add map " + c.Entry.Map + " " + key + " " + c.Value
	case SetEntry:
		return "set map " + c.Entry.Map + " " + key + " " + c.Value
	default:
		return "del map " + c.Entry.Map + " " + key
	}
}

// escape is for names that somebody else put into HAProxy; those from facts never need it.
func escape(word string) string {
	for _, special := range []string{`\`, ";", " ", "\t", "<"} {
		word = strings.ReplaceAll(word, special, `\`+special)
	}
	return word
}

// Succeeded reports whether a reply is the one that HAProxy gives on success.
func (c Command) Succeeded(reply string) bool {
	if c.File != "" {
		_, success := c.fileCommand()
		return strings.Contains(reply, success)
	}
	switch c.Op {
	case AddServer:
		return strings.Contains(reply, "New server registered")
	case SetPort:
		return strings.Contains(reply, "port changed from")
	case DeleteServer:
		return strings.Contains(reply, "Server deleted")
	case AwaitThreads:
		return true
	default:
		return strings.TrimSpace(reply) == ""
	}
}
