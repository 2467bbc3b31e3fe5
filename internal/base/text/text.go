// Package text keeps names that users and traces supply from acting as
// terminal controls, shell syntax or path separators.
package text

import (
	"strconv"
	"strings"
	"unicode"
)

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

// Clip shortens s to at most width characters.
func Clip(s string, width int) string {
	if runes := []rune(s); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return s
}

// ShellWord quotes s for a command that the reader may paste into a shell.
func ShellWord(s string) string {
	if s != "" && !strings.ContainsFunc(s, func(r rune) bool { return !isPlain(r) && !strings.ContainsRune("/:=,+@", r) }) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// FileName turns s into one visible path element of bounded length.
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
	return name[:min(len(name), 80)]
}

func isPlain(r rune) bool {
	return r < unicode.MaxASCII && (unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("._-", r))
}
