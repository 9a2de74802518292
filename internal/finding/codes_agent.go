package finding

// What an agent finds on its own host.
const (
	// AgentFewOpenFiles means that health checks and connections need most of the files that HAProxy
	// may open, or, as an error, more. The agent then rejects further checks, and HAProxy a reload.
	AgentFewOpenFiles Code = "AGENT_FEW_OPEN_FILES"
	// AgentMasterSilent means that HAProxy serves, but its master does not answer. Tasks and routes
	// still change; what needs a reload is rejected.
	AgentMasterSilent Code = "AGENT_MASTER_SILENT"
	// AgentRefillFailed means that the reload which renews the spare backends fails. All is still
	// served, but other reloads may fail too, and a new app needs one once no spare is left.
	AgentRefillFailed Code = "AGENT_REFILL_FAILED"
	// AgentFilesNotWritten means that an agent cannot write its directory. Changes still go live,
	// but a restart of the program would start from older files.
	AgentFilesNotWritten Code = "AGENT_FILES_NOT_WRITTEN"
	// TaskHostUnresolved means that an agent cannot resolve a task's host name. The task keeps
	// the last address that the name had, and gets no traffic if it never had one.
	TaskHostUnresolved Code = "TASK_HOST_UNRESOLVED"
)
