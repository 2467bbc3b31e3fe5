package text

import (
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestPrintable(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"letters of any script", "über 学", "über 学"},
		{"a terminal's control sequence", "\x1b[2J", `\x1b[2J`},
		{"a newline", "a\nb", `a\nb`},
		{"a change of writing direction", "\u202e", `\u202e`},
		{"invalid UTF-8", "\xff", "\ufffd"},
	} {
		Equal(t, c.name, Printable(c.text), c.want)
	}
}

func TestShellWord(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"a plain path", "/data/run-1.json", "/data/run-1.json"},
		{"a flag", "--ranks=0,2", "--ranks=0,2"},
		{"nothing", "", "''"},
		{"a space", "my job", "'my job'"},
		{"a quote", "it's", `'it'\''s'`},
	} {
		Equal(t, c.name, ShellWord(c.text), c.want)
	}
}

func TestFileName(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"a plain name", "node-1.a_b", "node-1.a_b"},
		{"nothing", "", "_"},
		{"the parent directory", "..", "_.."},
		{"a path", "a/b c", "a_b_c"},
		{"a long name", strings.Repeat("x", 200), strings.Repeat("x", maxFileName)},
	} {
		Equal(t, c.name, FileName(c.text), c.want)
	}
}

func awkwardNames() []string {
	pieces := []string{"'", `"`, "$(id)", "`id`", " ", "\n", "\x1b", "\x9b", "/", "..", "*", "~", "é", "a", `\`, "#", ";"}
	random := rand.New(rand.NewPCG(1, 1))
	names := make([]string, 300)
	for i := range names {
		for range random.IntN(5) {
			names[i] += pieces[random.IntN(len(pieces))]
		}
	}
	return names
}

func TestAnyNameBecomesOneVisibleFile(t *testing.T) {
	for _, name := range awkwardNames() {
		file := FileName(name)
		if !filepath.IsLocal(file) || file[0] == '.' || strings.Contains(file, "/") {
			t.Errorf("%q becomes %q", name, file)
		}
	}
}

func TestNoNamePrintsAControlCharacter(t *testing.T) {
	for _, name := range awkwardNames() {
		if strings.ContainsFunc(Printable(name), unicode.IsControl) {
			t.Errorf("%q becomes %q", name, Printable(name))
		}
	}
}

func TestAShellReadsEachWordBack(t *testing.T) {
	script := "printf '[%s]'"
	want := ""
	for _, name := range awkwardNames() {
		script += " " + ShellWord(name)
		want += "[" + name + "]"
	}
	output, err := exec.Command("sh", "-c", script).Output()
	Must(t, err)
	Equal(t, "what the shell read", string(output), want)
}
