package config

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

var lineOfMessage = regexp.MustCompile(`^site\.toml:(\d+): `)

// checkFallback holds the fallback to the library: on a file that applyWhole takes,
// the two give the same settings. On any file, each fault names a line of it.
func checkFallback(t *testing.T, content string) {
	source, err := decodeText([]byte(content))
	if err != nil {
		return
	}
	lines := strings.Count(source, "\n") + 1
	byStatement := Default()
	err = byStatement.applyByStatement("site.toml", source, bySite)
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, problem := range joined.Unwrap() {
			match := lineOfMessage.FindStringSubmatch(problem.Error())
			if match == nil {
				t.Fatalf("%q gives %q, which names no line", content, problem)
			}
			if line, _ := strconv.Atoi(match[1]); line < 1 || line > lines {
				t.Fatalf("%q has %d lines, and gives %q", content, lines, problem)
			}
		}
	}
	whole := Default()
	if !whole.applyWhole(source, bySite) {
		sameSettings(t, whole, Default())
	} else if lines <= maxStatementLines {
		sameSettings(t, byStatement, whole)
	}
}

func FuzzFallbackAgreesWithWholeFile(f *testing.F) {
	for _, c := range slices.Concat(soundFiles, forgivenFiles, faultyFiles) {
		f.Add(c.content)
	}
	f.Fuzz(checkFallback)
}

func TestFallbackAgreesOnRandomFiles(t *testing.T) {
	pieces := []string{
		"\xff\xfe", "\xfe\xff", "\ufeff", "\x1a", "\n", "\n", "\r", " ", "#", "=", "[", "]", `"`, "'", "'''", ".", ",", "{}",
		"delay", "5", "delay = 5\n", "Delay = '7s'", "nsys = ", "nsys_args = [", "'a',\n", "]\n", "quiet = true\n",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range Rounds(5000) {
		var content strings.Builder
		for range 1 + random.IntN(6) {
			content.WriteString(pieces[random.IntN(len(pieces))])
		}
		checkFallback(t, content.String())
	}
}

// FuzzADamagedLineSparesTheOthers puts any one line between two statements of a good file.
func FuzzADamagedLineSparesTheOthers(f *testing.F) {
	good := []string{"delay = 90s", "partitions = [\n'gpu', # first\n'debug',\n]", `spool_dir = "/local"`, "quiet = true"}
	for position, line := range []string{`nsys = "`, "nsys_args = [", `nsys = '''`, "nsys_args = ['a',", "]", "= 5", "a = {", "\xff"} {
		f.Add(line, uint8(position))
	}
	f.Fuzz(func(t *testing.T, line string, position uint8) {
		at := int(position) % (len(good) + 1)
		source, err := decodeText([]byte(strings.Join(slices.Insert(slices.Clone(good), at, line), "\n")))
		if err != nil || strings.ContainsAny(line, "\r\n") {
			t.Skip("not one line of text")
		}
		// These two are meant to bear on later lines: a section takes them, and the first to set a key wins.
		plainLine, _ := decodeText([]byte(line))
		statement, _ := firstStatement([]string{plainLine})
		key, _, _ := decodeStatement(statement)
		if strings.HasPrefix(statement, "[") || slices.Contains([]string{"delay", "partitions", "spool_dir", "quiet"}, normalKey(key)) {
			t.Skip("a section, or a key of the good file")
		}
		c := Default()
		if !c.applyWhole(source, bySite) {
			_ = c.applyByStatement("site.toml", source, bySite) // the line may be sound or not
		}
		Equal(t, "delay", c.Delay.String(), "1m30s")
		Equal(t, "partitions", strings.Join(c.Partitions, ","), "gpu,debug")
		Equal(t, "spool_dir", c.SpoolDir, "/local")
		Equal(t, "quiet", c.Quiet, true)
	})
}
