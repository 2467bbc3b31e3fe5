package findings

// addChanges says what else was different after the fall.
func (s slowed) addChanges(f *Finding, files Files) {}
