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

func TestUsersTextStaysText(t *testing.T) {
	Equal(t, "escapes", Printable("a\x1b[2J\u202eü\n\xff"), `a\x1b[2J\u202eü\n`+"\ufffd")
	random := rand.New(rand.NewPCG(1, 1))
	pieces := []string{"'", `"`, "$(id)", "`id`", " ", "\n", "\x1b", "\x9b", "/", "..", "*", "~", "é", "a", `\`, "#", ";"}
	var script, want string
	for range 300 {
		var name string
		for range random.IntN(5) {
			name += pieces[random.IntN(len(pieces))]
		}
		script, want = script+" "+ShellWord(name), want+"["+name+"]"
		if file := FileName(name); !filepath.IsLocal(file) || file[0] == '.' || strings.Contains(file, "/") || strings.ContainsFunc(Printable(name), unicode.IsControl) {
			t.Errorf("%q becomes %q and %q", name, file, Printable(name))
		}
	}
	output, err := exec.Command("sh", "-c", "printf '[%s]'"+script).Output()
	Must(t, err)
	Equal(t, "what a shell reads", string(output), want)
}
