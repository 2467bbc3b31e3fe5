package findings

func findSlowdowns(e Evidence) []Finding { return nil }
