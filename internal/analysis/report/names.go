package report

import (
	"regexp"
	"strings"
	"sync"
)

// literalCast matches the "(int)" of "(int)4". It is compiled late, because every wrapped task starts this program.
var literalCast = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\([a-z ]+\)(-?[0-9])`) })

// ShortKernelName drops what a reader skips in a C++ name: the return type, the
// parameters and the namespaces. Template arguments stay, as they often name the operation.
func ShortKernelName(name string) string {
	name = strings.NewReplacer("(anonymous namespace)::", "", "<unnamed>::", "").Replace(strings.TrimPrefix(name, "void "))
	name = literalCast().ReplaceAllString(name, "$1")
	var short []byte
	depth := 0     // of template arguments
	wordStart := 0 // in short
	for i := 0; i < len(name); i++ {
		switch c := name[i]; {
		case c == '(' && depth == 0 && i > 0:
			return string(short)
		case strings.HasPrefix(name[i:], "::"):
			short = short[:wordStart]
			i++
			continue
		case c == '<':
			depth++
		case c == '>':
			depth--
		}
		short = append(short, name[i])
		if strings.IndexByte("<>(), ", name[i]) >= 0 {
			wordStart = len(short)
		}
	}
	return string(short)
}
