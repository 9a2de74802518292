package finding

// What the Nomad and Consul sources cannot use.
const (
	// NomadChecksUnknown means that the results of an allocation's checks could not be read from
	// its client, so only what Nomad's servers say of it counts.
	NomadChecksUnknown Code = "NOMAD_CHECKS_UNKNOWN"
	// ServiceDenied means that the token may no longer read a service of Nomad or Consul. What is
	// stored of it is served.
	ServiceDenied Code = "SERVICE_DENIED"
	// ServiceInstanceUnused means that an instance of a service gets no traffic, since it has no
	// port, or lacks the route tags that older instances have.
	ServiceInstanceUnused Code = "SERVICE_INSTANCE_UNUSED"
	// ServiceRenamed means that a service's name is not a segment of an id, so its app has another.
	ServiceRenamed Code = "SERVICE_RENAMED"
	// ServiceUnreadable means that Nomad or Consul lists a service, but refuses a request for that
	// name. What is stored of it is served.
	ServiceUnreadable Code = "SERVICE_UNREADABLE"
)
