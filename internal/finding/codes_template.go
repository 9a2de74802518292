package finding

// What is reported about a group's template.
const (
	// TemplateInvalid means that a template does not parse.
	TemplateInvalid Code = "TEMPLATE_INVALID"
	// TemplateFailed means that a template stopped with an error while it ran.
	TemplateFailed Code = "TEMPLATE_FAILED"
	// TemplateLimit means that a template ran too long, nested too deep or made too much text.
	TemplateLimit Code = "TEMPLATE_LIMIT"
	// TemplateOutputRefused means that HAProxy, or the validation command, refused a template's output.
	TemplateOutputRefused Code = "TEMPLATE_OUTPUT_REFUSED"
	// TemplateUnchecked means that a template's output could not be checked, and so is not live.
	TemplateUnchecked Code = "TEMPLATE_UNCHECKED"
	// TemplateValueUnsafe means that a value would become syntax where a template prints it: a line
	// break, a comment, the end of a quote or a variable of the proxy's environment.
	TemplateValueUnsafe Code = "TEMPLATE_VALUE_UNSAFE"
	// TemplateNoValue means that a template printed "<no value>" outside a comment, as it does for
	// an env or label entry that an app lacks.
	TemplateNoValue Code = "TEMPLATE_NO_VALUE"
	// TemplateAppHeld means that an app's values break a template's output. The app keeps its last
	// good values there, or is left out if it had none; all other apps go on changing.
	TemplateAppHeld Code = "TEMPLATE_APP_HELD"
	// TemplateAclUnused means that a template cannot be given an ACL, since it sees one rule for
	// each app, only the app's first port, and no split or policy.
	TemplateAclUnused Code = "TEMPLATE_ACL_UNUSED"
	// TemplateOverrides means that a field of a group or of an app has no effect beside the group's template.
	TemplateOverrides Code = "TEMPLATE_OVERRIDES"
)
