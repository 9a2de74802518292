package finding

// Checks of an ACL's split and policy.
const (
	// DefaultAclReplaced means that a custom ACL takes the place of a default ACL, and lets in
	// clients that the default ACL keeps out.
	DefaultAclReplaced Code = "DEFAULT_ACL_REPLACED"
	// PolicyInvalid means that proxies could not carry out a part of an ACL's policy.
	PolicyInvalid Code = "POLICY_INVALID"
	// PolicyDoubtful means that a policy or a split is valid, but may not do what it is meant to.
	PolicyDoubtful Code = "POLICY_DOUBTFUL"
	// RestrictionBypassed means that another ACL or a TCP port, which has no restriction, reaches
	// what a restricted ACL protects.
	RestrictionBypassed Code = "RESTRICTION_BYPASSED"
	// SplitInvalid means that a split stands beside an app, names a port twice, or has no weight.
	SplitInvalid Code = "SPLIT_INVALID"
)
