package text

import (
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestNearest(t *testing.T) {
	candidates := []string{"ray", "ray_args", "profile", "report"}
	for _, c := range []struct{ name, word, want string }{
		{"swapped letters", "profiel", "profile"},
		{"capitals", "REPORT", "report"},
		{"the nearer of two", "ray_arg", "ray_args"},
		{"nothing alike", "zzz", ""},
		{"no word", "", ""},
	} {
		Equal(t, c.name, Nearest(c.word, candidates), c.want)
	}
}
