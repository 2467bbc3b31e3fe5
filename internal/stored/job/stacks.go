package job

// StackSampling says how the sampling of a run's stacks went.
type StackSampling struct {
	// Off means that the settings turned it off.
	Off bool `json:"off,omitempty"`
	// Unread says, once for each reason, why the stacks of some Python process could not be read.
	Unread []string `json:"unread,omitempty"`
}
