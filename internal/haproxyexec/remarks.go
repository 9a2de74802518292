package haproxyexec

import (
	"regexp"
	"strings"
)

// remark matches "[ALERT]    (1632) : config : text", and the indented lines that go on from it.
var remark = regexp.MustCompile(`(?m)^\[(ALERT|WARNING)\]\s+(?:\(\d+\) : )?(?:config ?: )?(.*)((?:\n[ \t].*)*)`)

// Remark is an alert or a warning of HAProxy's.
type Remark struct {
	Alert bool
	// Text is on one line and has no pid, so the same failure reads the same each time.
	Text string
}

// Remarks picks the alerts and warnings out of HAProxy's output.
func Remarks(output string) (found []Remark) {
	for _, match := range remark.FindAllStringSubmatch(output, -1) {
		more := strings.ReplaceAll(match[3], "\n   |", " ")
		// Above a caret is a whole line of the config, which may hold a password.
		if strings.HasSuffix(more, " ^") {
			more = ""
		}
		found = append(found, Remark{Alert: match[1] == "ALERT", Text: strings.Join(strings.Fields(match[2]+more), " ")})
	}
	return found
}
