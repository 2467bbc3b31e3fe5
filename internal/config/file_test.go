package config

import (
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// sameSettings names each field that differs.
func sameSettings(t testing.TB, got, want Config) {
	t.Helper()
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Config]()) {
		show := func(c Config) string { return fmt.Sprintf("%q", reflect.ValueOf(c).FieldByIndex(field.Index)) }
		if show(got) != show(want) {
			t.Errorf("%s is %s, want %s", field.Name, show(got), show(want))
		}
	}
}

// fileCase is a site's file, and what reading it must give.
type fileCase struct {
	name, content string
	// change turns the defaults into the settings wanted. With none, the defaults must stay.
	change func(*Config)
	// messages are whole lines, each without the file's path.
	messages []string
}

func (c fileCase) check(t *testing.T) {
	path := WriteFile(t, filepath.Join(t.TempDir(), "site.toml"), c.content)
	got := Default()
	var messages string
	if err := got.readFile(path, bySite); err != nil {
		messages = strings.ReplaceAll(err.Error(), path, "")
	}
	want := Default()
	if c.change != nil {
		c.change(&want)
	}
	sameSettings(t, got, want)
	Equal(t, "the messages", messages, strings.Join(c.messages, "\n"))
}

func beQuiet(c *Config) { c.Quiet = true }

func delay90(c *Config) { c.Delay = 90 * time.Second }

func twoPartitions(c *Config) { c.Partitions = []string{"gpu", "debug"} }

// soundFiles are TOML, once their line ends and spaces have been made plain.
var soundFiles = []fileCase{
	{name: "empty"},
	{name: "only comments", content: "# quiet = true\n\n  # delay = 5\n"},
	{name: "only a UTF-8 byte order mark", content: "\ufeff"},
	{name: "byte order mark and CRLF", content: "\ufeff# mine\r\nquiet = true\r\n", change: beQuiet},
	{name: "CR alone", content: "# mine\rquiet = true\r", change: beQuiet},
	{name: "no-break spaces", content: "quiet\u00a0=\u00a0true", change: beQuiet},
	{name: "a quoted key", content: `"quiet" = true`, change: beQuiet},
	{name: "a switch as a word", content: "quiet = 'Yes'", change: beQuiet},
	{name: "seconds as a number", content: "delay = 90", change: delay90},
	{name: "capitals and padding", content: `  Profile=" OFF "  `, change: func(c *Config) { c.Profile = ProfileOff }},
	{name: "dashes in a key", content: "window-size = '4 GiB'", change: func(c *Config) { c.WindowSize = 4 << 30 }},
	{name: "a list as a string", content: "partitions = 'gpu, debug'", change: twoPartitions},
	{name: "a list over several lines", content: "partitions = [\n  'gpu', # first\n  'debug',\n]\n", change: twoPartitions},
	{name: "a list of mixed types", content: "tasks = [0, '2-3']", change: func(c *Config) { c.Tasks = []int{0, 2, 3} }},
	{
		name: "arguments keep their spaces in a list", content: "nsys_args = ['--a=b c', '-d']",
		change: func(c *Config) { c.NsysArgs = []string{"--a=b c", "-d"} },
	},
	{
		name: "a long string that looks like settings", content: "ray_args = '''\nquiet = true\n'''",
		change: func(c *Config) { c.RayArgs = []string{"quiet", "=", "true"} },
	},
}

// forgivenFiles are not TOML, or mean something else in it, and are read without a message.
var forgivenFiles = []fileCase{
	{name: "a duration without quotes", content: "delay = 90s", change: delay90},
	{name: "a comment after a value without quotes", content: "delay = 1:30 # warm-up", change: delay90},
	{name: "what TOML takes for a time of day", content: "delay = 00:01:30", change: delay90},
	{name: "the same without seconds", content: "delay = 01:30", change: delay90},
	{name: "Python's True", content: "quiet = True", change: beQuiet},
	{name: "a list without quotes", content: "partitions = [gpu, debug]", change: twoPartitions},
	{name: "a list without brackets", content: "partitions = gpu,debug", change: twoPartitions},
	{name: "a size with a space", content: "spool_limit = 4 GiB", change: func(c *Config) { c.SpoolLimit = 4 << 30 }},
	{name: "Slurm's days and hours", content: "spool_retention = 2-12", change: func(c *Config) { c.SpoolRetention = 60 * time.Hour }},
	{name: "a path without quotes", content: "spool_dir = /local/spool", change: func(c *Config) { c.SpoolDir = "/local/spool" }},
	{name: "Ctrl-Z at the end", content: "quiet = true\n\x1a", change: beQuiet},
	{name: "a byte order mark of a joined file", content: "# mine\n\ufeffquiet = true", change: beQuiet},
	{name: "a comment in Latin-1", content: "# caf\xe9\nquiet = true", change: beQuiet},
	{name: "only a little-endian UTF-16 byte order mark", content: "\xff\xfe"},
	{name: "only a big-endian UTF-16 byte order mark", content: "\xfe\xff"},
}

// faultyFiles lose the setting that is wrong, and keep the others.
var faultyFiles = []fileCase{
	{
		name: "a misspelt key", content: "\n\nprofiel = 'off'\nquiet = true", change: beQuiet,
		messages: []string{`:3: unknown setting "profiel"; did you mean profile?`},
	},
	{
		name: "a key like no other", content: "zzz = 1\nquiet = true", change: beQuiet,
		messages: []string{`:1: unknown setting "zzz"`},
	},
	{
		name: "a wrong value", content: "quiet = true\ndelay = 'soon'", change: beQuiet,
		messages: []string{`:2: delay: "soon" is not a duration such as 90s, 5m or 1:30`},
	},
	{
		name: "a fault after a list over several lines", content: "partitions = [\n'gpu',\n'debug']\nspool_dir = 'x'", change: twoPartitions,
		messages: []string{`:4: spool_dir: "x" is not an absolute path`},
	},
	{
		name: "a fault within a list over several lines", content: "quiet = true\nno_adjust = [\n'ray',\n'dusk',\n]", change: beQuiet,
		messages: []string{`:2: no_adjust: "dusk" is not python, threads, joblib, dask, ray, torch, gpus, all or none; did you mean dask?`},
	},
	{
		name: "no value", content: "delay = \nquiet = true", change: beQuiet,
		messages: []string{`:1: "delay =" is not of the form key = "value": unexpected EOF; expected value`},
	},
	{
		name: "an unclosed quote", content: "nsys = \"unclosed\nquiet = true", change: beQuiet,
		messages: []string{`:1: "nsys = \"unclosed" is not of the form key = "value": unexpected EOF; expected '"'`},
	},
	{
		name: "an unclosed list", content: "partitions = ['gpu',\nquiet = true", change: beQuiet,
		messages: []string{`:1: "partitions = ['gpu'," is not of the form key = "value": unexpected EOF; expected value`},
	},
	{
		name: "a word processor's quotes", content: "nsys = “a”\nquiet = true", change: beQuiet,
		messages: []string{`:1: "nsys = “a”" is not of the form key = "value": expected value but found '“' instead`},
	},
	{
		name: "a colon, as in YAML", content: "delay: 90\nquiet = true", change: beQuiet,
		messages: []string{`:1: "delay: 90" is not of the form key = "value": expected '.' or '=', but got ':' instead`},
	},
	{
		name: "a key set twice", content: "quiet = true\n\nquiet = false", change: beQuiet,
		messages: []string{":3: quiet is already set in line 1"},
	},
	{
		name: "a key set twice, in two spellings", content: "Quiet = true\nquiet = false", change: beQuiet,
		messages: []string{":2: quiet is already set in line 1"},
	},
	{
		name: "a section, which takes the rest of the file", content: "quiet = true\n[wrapper]\ndelay = 90", change: beQuiet,
		messages: []string{":2: unknown section [wrapper]: settings stand at the top level"},
	},
	{
		name: "a dotted key", content: "wrapper.delay = 90\nquiet = true", change: beQuiet,
		messages: []string{":1: unknown section [wrapper]: settings stand at the top level"},
	},
	{
		name: "a template that TOML takes for a table", content: "archive = {}\nquiet = true", change: beQuiet,
		messages: []string{`:1: archive needs a value in quotes, as in archive = "…"`},
	},
	{
		name: "several faults", content: "zzz = 1\r\ndelay = 90s\r\nflush = maybe\r\n", change: delay90,
		messages: []string{`:1: unknown setting "zzz"`, `:3: flush: "maybe" is neither true nor false`},
	},
	{
		name: "UTF-16", content: "q\x00u\x00",
		messages: []string{": the file is UTF-16 or binary; save it as UTF-8"},
	},
}

func TestSoundFiles(t *testing.T) {
	for _, c := range soundFiles {
		t.Run(c.name, c.check)
	}
}

func TestForgivenFiles(t *testing.T) {
	for _, c := range forgivenFiles {
		t.Run(c.name, c.check)
	}
}

func TestAFaultIsNamedAndSparesTheOtherSettings(t *testing.T) {
	for _, c := range faultyFiles {
		t.Run(c.name, c.check)
	}
}

func TestSoundFilesNeedNoFallback(t *testing.T) {
	for _, c := range soundFiles {
		source, err := decodeText([]byte(c.content))
		Must(t, err)
		settings := Default()
		Equal(t, c.name, settings.applyWhole(source, bySite), true)
	}
}

func TestASoundListMayHaveAnyLength(t *testing.T) {
	const length = 3 * maxStatementLines
	c, warnings, err := load(t, "partitions = [\n"+strings.Repeat("'gpu',\n", length)+"]", "", "")
	Must(t, err)
	Equal(t, "warnings", warnings, "")
	Equal(t, "partitions", len(c.Partitions), length)
}

func TestATimeOfDayThatCannotBeReadAsADurationAsksForQuotes(t *testing.T) {
	_, _, err := load(t, "", "delay = 00:01:30\t# it's the warm-up", "")
	Fails(t, err, ":1: delay needs a value in quotes")
}

func TestAHugeFileIsRefusedAndNotCutShort(t *testing.T) {
	_, _, err := load(t, "", strings.Repeat("#", maxFileSize)+"\nquiet = true", "")
	Fails(t, err, "is larger than 16 MiB")
}
