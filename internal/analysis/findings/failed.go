package findings

// Ending is how one job ended.
type Ending struct{}

// findEndings gives the findings failed and time-limit.
func findEndings(e Evidence) []Finding { return nil }
