package finding

// What is reported about an app's TCP ports and settings, and about snippets.
const (
	// TCPPortInvalid means that a TCP port has no number, or an address or a range that is none.
	TCPPortInvalid Code = "TCP_PORT_INVALID"
	// TCPPortConflict means that a write asks for a TCP port that another app or a listener has in the same group.
	TCPPortConflict Code = "TCP_PORT_CONFLICT"
	// TCPPortYielded means that an orchestrator's app asks for a TCP port that is taken. It gets the
	// port once that is free.
	TCPPortYielded Code = "TCP_PORT_YIELDED"
	// TCPPortUnused means that no group listens on a TCP port that an app asks for.
	TCPPortUnused Code = "TCP_PORT_UNUSED"
	// TCPPortBusy means that one agent's host cannot listen on an app's TCP port. The agent serves
	// all else, and opens the port once it can.
	TCPPortBusy Code = "TCP_PORT_BUSY"
	// CookieInvalid means that a sticky app's cookie has a name that cannot be used.
	CookieInvalid Code = "COOKIE_INVALID"
	// CookieShared means that two sticky apps on one host have the same cookie, so that a visit to
	// one ends the client's session with the other.
	CookieShared Code = "COOKIE_SHARED"
	// SettingUnused means that a setting of an app has no effect, as a cookie has none on a TCP port.
	SettingUnused Code = "SETTING_UNUSED"
	// SnippetInvalid means that HAProxy refuses a snippet, or as a warning that it has doubts.
	SnippetInvalid Code = "SNIPPET_INVALID"
	// SnippetForbidden means that a snippet opens a section, or has a directive that Rattan must write itself.
	SnippetForbidden Code = "SNIPPET_FORBIDDEN"
	// SnippetUnchecked means that HAProxy was not asked about a snippet, or gave no verdict.
	SnippetUnchecked Code = "SNIPPET_UNCHECKED"
)
