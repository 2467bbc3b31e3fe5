package nsys

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/units"
	"github.com/gpuwrap/gpuwrap/internal/stored/tracefile"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// installConverter lays out an nsys and, unless its script is empty, an importer. It returns the path of nsys.
func installConverter(t *testing.T, nsysScript, importerScript string) string {
	root := t.TempDir()
	if importerScript != "" {
		WriteFile(t, filepath.Join(root, "host-linux-x64/QdstrmImporter"), "#!/bin/sh\n"+importerScript)
	}
	return WriteFile(t, filepath.Join(root, "bin/nsys"), "#!/bin/sh\n"+nsysScript)
}

func TestImportJudgesByTheReportItGets(t *testing.T) {
	for _, c := range []struct{ name, script, wantErr string }{
		{"it succeeds", `echo report > "$4"`, ""},
		{"it skips some events", `echo report > "$4"; exit 3`, ""},
		{"it is killed halfway", `echo half > "$4"; kill -9 $$`, "killed"},
		{"it crashes once", `echo report > "$4"; [ -e "$4.tried" ] || { : > "$4.tried"; kill -SEGV $$; }`, ""},
		{"it gives up once", `[ -e "$4.tried" ] || { : > "$4.tried"; exit 2; }; echo report > "$4"`, ""},
		{"it is killed once, and not tried again", `[ -e "$4.tried" ] || { : > "$4.tried"; kill -9 $$; }; echo report > "$4"`, "killed"},
		{"it fails", `echo "bad stream" >&2; exit 1`, "exit status 1: bad stream"},
		{"it writes nothing", `: > "$4"`, "wrote no report"},
		{"there is none", "", "no QdstrmImporter beside"},
	} {
		t.Run(c.name, func(t *testing.T) {
			converter := Converter{Tools: []string{installConverter(t, "", c.script)}}
			err := converter.Import(t.Context(), "in.qdstrm", filepath.Join(t.TempDir(), "out.nsys-rep"))
			if c.wantErr == "" {
				Must(t, err)
			} else {
				Fails(t, err, c.wantErr)
			}
		})
	}
}

func TestTheImporterIsFoundBehindAScript(t *testing.T) {
	// The loader logs only real programs, so a link to one stands for nsys.
	real := installConverter(t, "", `echo --input-file; echo report > "${4:-/dev/null}"`)
	Must(t, os.Remove(real))
	Must(t, os.Symlink("/bin/true", real))
	script := installConverter(t, `exec "$REAL" "$@"`, "")
	env := []string{"REAL=" + real}

	report := filepath.Join(t.TempDir(), "out.nsys-rep")
	Must(t, Converter{Tools: []string{script}, Env: env}.Import(t.Context(), "in.qdstrm", report))
	Equal(t, "the report", Content(t, report), "report\n")
	Must(t, CheckImporter(t.Context(), script, env))
}

func TestExportTriesEachNsys(t *testing.T) {
	tooOld := installConverter(t, `echo empty > "${3#--output=}"; echo "version too old"; exit 1`, "")
	broken := installConverter(t, `echo "something else"; exit 1`, "")
	working := installConverter(t, `echo "$GREETING $4" >> "${3#--output=}"`, "")
	export := filepath.Join(t.TempDir(), "out.sqlite")

	converter := Converter{Tools: []string{tooOld, working}, Env: []string{"GREETING=from"}}
	Must(t, converter.Export(t.Context(), "in.nsys-rep", export))
	Equal(t, "the export", Content(t, export), "from in.nsys-rep\n")

	err := Converter{Tools: []string{tooOld, broken}}.Export(t.Context(), "in.nsys-rep", export)
	Fails(t, err, "nsys export", "version too old")
	failed, _ := errors.AsType[Failure](err)
	Equal(t, "the whole output", failed.Output, "version too old\n")

	err = Converter{}.Export(t.Context(), "in.nsys-rep", export)
	Equal(t, "the error with no nsys being ErrNotFound", errors.Is(err, ErrNotFound), true)
}

func TestCheckImporterGoesByItsHelp(t *testing.T) {
	Must(t, CheckImporter(t.Context(), installConverter(t, "", "echo --input-file; exit 1"), nil))
	Fails(t, CheckImporter(t.Context(), installConverter(t, "", "echo libdw.so is missing >&2"), nil), "does not start: libdw.so")
	Fails(t, CheckImporter(t.Context(), installConverter(t, "", "exit 9"), nil), "does not start: exit status 9")
	Fails(t, CheckImporter(t.Context(), installConverter(t, "", ""), nil), "no QdstrmImporter")
}

func TestAStreamIsWholeOnlyWithItsEndMark(t *testing.T) {
	for _, c := range []struct {
		name, content string
		want          bool
	}{
		{"whole", tracefile.StreamMark + "events" + tracefile.StreamMark, true},
		{"cut short", tracefile.StreamMark + "events", false},
		{"only begun", tracefile.StreamMark, false},
	} {
		Equal(t, c.name, IsWholeStream(WriteFile(t, filepath.Join(t.TempDir(), "a.qdstrm"), c.content)), c.want)
	}
	Equal(t, "no regular file", IsWholeStream(os.DevNull), false)
}

func TestConversionCostGrowsAfterTheFirstMiB(t *testing.T) {
	memory, duration := ConversionCost(1000)
	Equal(t, "the memory for a small file", memory, 96*units.MiB)
	Equal(t, "the time for a small file", duration, time.Second)
	memory, duration = ConversionCost(11 * units.MiB)
	Equal(t, "the memory for 11 MiB", memory, 696*units.MiB)
	Equal(t, "the time for 11 MiB", duration, 7*time.Second)
}

func TestComplaintLeavesOutRoutineLines(t *testing.T) {
	for _, c := range []struct{ name, output, want string }{
		{"progress", "Processing 9 events\r[==50%==]\r  No space left\n", "No space left"},
		{"many lines", "a\nb\nc\nd\n", "a b c"},
		{"nothing wrong", "Generating SQLite file\n", ""},
	} {
		Equal(t, c.name, Complaint(c.output), c.want)
	}
	Equal(t, "a long line being cut", len(Complaint(strings.Repeat("x", 1000))) < 310, true)
}
