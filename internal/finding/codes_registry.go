package finding

// Checks that the registry makes, since they need other records.
const (
	// AppMissing means that a task or an ACL names an app that does not exist. A write is refused;
	// if the app went later, the ACL's routes answer 503.
	AppMissing Code = "APP_MISSING"
	// AppNotServed means that no group that the ACL is for serves its app, so the ACL is not live.
	AppNotServed Code = "APP_NOT_SERVED"
	// DefaultAclValueInvalid means that a value of the app makes an invalid host, path or
	// expression in a group's default ACL. The app gets no route there.
	DefaultAclValueInvalid Code = "DEFAULT_ACL_VALUE_INVALID"
	// DefaultAclValueMissing means that the app lacks a value which a group's default ACL needs.
	// The app gets no route there.
	DefaultAclValueMissing Code = "DEFAULT_ACL_VALUE_MISSING"
	// EtagStale means that the record has changed or gone since the etag was read.
	EtagStale Code = "ETAG_STALE"
	// FieldUnknown means that a record has a field that this release does not know, and would ignore.
	FieldUnknown Code = "FIELD_UNKNOWN"
	// GroupMissing means that an ACL is limited to a group that does not exist.
	GroupMissing Code = "GROUP_MISSING"
	// LimitExceeded means that a record, an apply or an app's number of tasks is past its limit.
	LimitExceeded Code = "LIMIT_EXCEEDED"
	// ListenerMissing means that an ACL is limited to a listener that none of its groups has.
	ListenerMissing Code = "LISTENER_MISSING"
	// MaskedValueNotStored means that a write has a masked value, and no stored one to keep.
	MaskedValueNotStored Code = "MASKED_VALUE_NOT_STORED"
	// PortMissing means that an ACL names a port that its app lacks, or that a running task
	// lacks a port of its app and so gets no traffic for it.
	PortMissing Code = "PORT_MISSING"
	// RecordDerived means that a derived ACL was to be written or deleted.
	RecordDerived Code = "RECORD_DERIVED"
	// RecordExists means that a write that may only create found the record.
	RecordExists Code = "RECORD_EXISTS"
	// RecordInUse means that an app, or a port of it, was to be deleted while custom ACLs point to it.
	RecordInUse Code = "RECORD_IN_USE"
	// RecordOwned means that the record belongs to another source.
	RecordOwned Code = "RECORD_OWNED"
	// RecordRepeated means that one apply names a record twice.
	RecordRepeated Code = "RECORD_REPEATED"
	// RecordUnnamed means that a request has no record, no valid name for one, or two different ids.
	RecordUnnamed Code = "RECORD_UNNAMED"
	// RouteConflict means that two custom ACLs claim one route.
	RouteConflict Code = "ROUTE_CONFLICT"
	// RouteYielded means that a derived ACL asks for a route that another holds. It takes over
	// when the route is free.
	RouteYielded Code = "ROUTE_YIELDED"
	// SelectorMasked means that a group selects apps by a label that looks like a credential.
	SelectorMasked Code = "SELECTOR_MASKED"
	// SourceRemovalHeld means that a source suddenly lost most of its apps. They are served until
	// they return or the removal is confirmed.
	SourceRemovalHeld Code = "SOURCE_REMOVAL_HELD"
	// SourceStale means that a source cannot be read. Its stored records are served.
	SourceStale Code = "SOURCE_STALE"
	// SourceUnencrypted means that a source is read over http:// beyond loopback, where others can
	// forge its answers and read its token or password.
	SourceUnencrypted Code = "SOURCE_UNENCRYPTED"
	// UpdateMaskInvalid means that an update names a field that the record does not have.
	UpdateMaskInvalid Code = "UPDATE_MASK_INVALID"
)
