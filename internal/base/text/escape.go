package text

import (
	"strconv"
	"strings"
	"unicode"
)

// maxFileName leaves room for several names within the usual limit of 255 bytes.
const maxFileName = 80

// Printable escapes control characters and replaces invalid UTF-8.
func Printable(s string) string {
	var out strings.Builder
	for _, r := range s {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
			continue
		}
		out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
	}
	return out.String()
}

// ShellWord quotes s for a command that the reader may paste into a shell.
func ShellWord(s string) string {
	needsQuotes := func(r rune) bool { return !isPlain(r) && !strings.ContainsRune("/:=,+@", r) }
	if s != "" && !strings.ContainsFunc(s, needsQuotes) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// FileName turns s into one element of a path, which is neither hidden nor long.
func FileName(s string) string {
	name := strings.Map(func(r rune) rune {
		if isPlain(r) {
			return r
		}
		return '_'
	}, s)
	if name == "" || name[0] == '.' {
		name = "_" + name
	}
	return name[:min(len(name), maxFileName)]
}

func isPlain(r rune) bool {
	return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("._-", r))
}
