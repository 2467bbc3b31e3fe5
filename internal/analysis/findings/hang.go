package findings

func findHangs(e Evidence) []Finding { return nil }
