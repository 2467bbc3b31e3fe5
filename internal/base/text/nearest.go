package text

import (
	"strings"

	"github.com/xrash/smetrics"
)

// leastSimilarity is the Jaro-Winkler score, from 0 to 1, above which a word is worth suggesting.
const leastSimilarity = 0.78

// Nearest returns the candidate that a user probably meant by word, or "" if none
// is close. The candidates must be in lower case.
func Nearest(word string, candidates []string) string {
	// These are Winkler's own values for the bonus that a common prefix earns.
	const boostThreshold, prefixSize = 0.7, 4
	best := ""
	bestScore := leastSimilarity
	for _, candidate := range candidates {
		score := smetrics.JaroWinkler(strings.ToLower(word), candidate, boostThreshold, prefixSize)
		if score > bestScore {
			best = candidate
			bestScore = score
		}
	}
	return best
}
