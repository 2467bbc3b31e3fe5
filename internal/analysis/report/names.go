package report

import (
	"regexp"
	"strings"
	"sync"
)

var literalCast = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\([a-z ]+\)(-?[0-9])`) })

// kernelName drops what a reader skips in a C++ name: the return type, the
// parameters and the namespaces. Template arguments stay, as they often name the operation.
func kernelName(name string) string {
	name = strings.NewReplacer("(anonymous namespace)::", "", "<unnamed>::", "").Replace(strings.TrimPrefix(name, "void "))
	name = literalCast().ReplaceAllString(name, "$1")
	var short []byte
	depth, word := 0, 0
	for i := 0; i < len(name); i++ {
		switch c := name[i]; {
		case c == '(' && depth == 0 && i > 0:
			return string(short)
		case strings.HasPrefix(name[i:], "::"):
			short, i = short[:word], i+1
			continue
		case c == '<':
			depth++
		case c == '>':
			depth--
		}
		if short = append(short, name[i]); strings.IndexByte("<>(), ", name[i]) >= 0 {
			word = len(short)
		}
	}
	return string(short)
}
