package text

import (
	"regexp"
	"sync"
)

// Pattern compiles a regular expression at its first use, so that no task pays for it at start-up.
func Pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
