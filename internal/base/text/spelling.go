package text

// This file finds the word that a user probably meant.

import (
	"strings"

	"github.com/xrash/smetrics"
)

// Nearest returns the candidate most like word, or "" if none is close.
func Nearest(word string, candidates []string) string {
	best, bestScore := "", 0.78
	for _, candidate := range candidates {
		if score := smetrics.JaroWinkler(strings.ToLower(word), candidate, 0.7, 4); score > bestScore {
			best, bestScore = candidate, score
		}
	}
	return best
}
