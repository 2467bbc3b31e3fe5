package text

import (
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestClip(t *testing.T) {
	Equal(t, "text that just fits", Clip("äöü", 3), "äöü")
	Equal(t, "longer text", Clip("äöüß", 3), "äö…")
}

func TestWrap(t *testing.T) {
	for _, c := range []struct{ name, paragraph, want string }{
		{"nothing", "  ", ""},
		{"a line that just fits", "één twee", "één twee"},
		{"one character more", "three two", "three\ntwo"},
		{"a word longer than a line", "a unbreakable b", "a\nunbreakable\nb"},
		{"a control character", "a\x1b", `a\x1b`},
	} {
		Equal(t, c.name, strings.Join(Wrap(c.paragraph, 8), "\n"), c.want)
	}
}

func TestTable(t *testing.T) {
	table := NewTable("JOB", "UNUSED", ">GPUS", "NOTE")
	table.Add("träning", "", "8", "")
	table.Add("a\n", "", "128", "slow")
	const want = `
JOB      GPUS  NOTE
träning     8
a\n       128  slow`
	Equal(t, "the table", "\n"+strings.Join(table.Lines(), "\n"), want)
}
