package finding

// What comes of sending a group's config changes to its canaries first.
const (
	// RolloutStopped means that a canary has rejected a group's config changes, or is not connected.
	// The other agents keep the config from before them.
	RolloutStopped Code = "ROLLOUT_STOPPED"
)
