package explain

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

// What HAProxy takes of a request's head, less what a client and the listener add. Each header costs a little beside its text.
const (
	maxHeaders     = 90
	maxHeaderName  = 255
	maxHeadBytes   = 14_000
	headerOverhead = 8
)

const (
	connection, upgrade, webSocketKey = "Connection", "Upgrade", "Sec-Websocket-Key"
	contentLength, transferEncoding   = "Content-Length", "Transfer-Encoding"
)

var soundLength = regexp.MustCompile(`^\d{1,18}$`)

// header joins the lines of a header, in lower case.
func (r *request) header(name string) string {
	return strings.ToLower(strings.Join(r.headers[name], ","))
}

// openWebSocket adds the headers of the handshake that are not given.
func (r *request) openWebSocket() {
	if r.headers[webSocketKey] == nil {
		r.unsure = append(r.unsure, webSocketKey) // Each client draws its own.
	}
	for name, value := range map[string]string{connection: "Upgrade", upgrade: "websocket", "Sec-Websocket-Version": "13", webSocketKey: "AAAAAAAAAAAAAAAAAAAAAA=="} {
		if r.headers[name] == nil {
			r.headers.Set(name, value)
		}
	}
}

// edited returns the headers that HAProxy may change or drop as it parses a request, before any rule reads them.
func (r *request) edited() (names []string) {
	for name, kept := range map[string]bool{
		connection:       r.header(connection) == "upgrade",
		upgrade:          r.header(upgrade) == "websocket",
		contentLength:    r.headers[transferEncoding] == nil && soundLength.MatchString(r.header(contentLength)),
		transferEncoding: r.header(transferEncoding) == "chunked",
	} {
		if r.headers[name] != nil && !kept {
			names = append(names, name)
		}
	}
	return names
}

// flaw says why HAProxy's parser may refuse a request. Which of these it does depends on its release and its tuning.
func (r *request) flaw() string {
	lines, size, longest := 0, len(r.target), 0
	for name, values := range r.headers {
		for _, value := range values {
			lines, size, longest = lines+1, size+len(name)+len(value)+headerOverhead, max(longest, len(name))
		}
	}
	switch {
	case r.method == http.MethodConnect || r.method == "PRI":
		return "the method " + r.method + " takes no path"
	case r.headers[contentLength] != nil && !soundLength.MatchString(r.header(contentLength)):
		return "its Content-Length is not one number"
	case r.headers[transferEncoding] != nil && r.header(transferEncoding) != "chunked":
		return "its Transfer-Encoding is not just chunked"
	case strings.Contains(r.header(upgrade), "websocket") && r.headers[webSocketKey] == nil:
		return "it asks for a WebSocket, and has no Sec-WebSocket-Key"
	case longest > maxHeaderName:
		return fmt.Sprintf("a header's name has over %d characters", maxHeaderName)
	case lines > maxHeaders || size > maxHeadBytes:
		return fmt.Sprintf("it has %d headers, of about %d bytes with the URL", lines, size)
	}
	return ""
}
