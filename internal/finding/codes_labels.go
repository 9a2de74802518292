package finding

// What the registry cannot do of what an app's labels or a service's tags ask for.
const (
	// LabelAppWithheld means that a label may restrict access, and cannot be honoured. The app gets
	// no route from its labels or from a default ACL, and no TCP port.
	LabelAppWithheld Code = "LABEL_APP_WITHHELD" //nolint:gosec // A code, not a credential.
	// LabelGroupMissing means that labels ask for a route, and no proxy group that they are for
	// serves the app.
	LabelGroupMissing Code = "LABEL_GROUP_MISSING"
	// LabelInvalid means that a label's value cannot be used. The route that needs it is left out.
	LabelInvalid Code = "LABEL_INVALID"
	// LabelPortClosed means that a TCP port is not opened, since it would get around a restriction
	// in its app's labels. It is among the app's yielded ports.
	LabelPortClosed Code = "LABEL_PORT_CLOSED"
	// LabelReplaced means that a custom ACL takes the place of labels, and lets in clients that they keep out.
	LabelReplaced Code = "LABEL_REPLACED"
	// LabelUnsupported means that a label, or an option in it, has no effect.
	LabelUnsupported Code = "LABEL_UNSUPPORTED"
)
