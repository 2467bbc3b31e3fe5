package nsys

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestFatalErrorsAreToldFromChatter(t *testing.T) {
	for output, want := range map[string]string{
		"Generating '/a.qdstrm'\n[1/1] [=====50%     ] a.qdstrm\n": "",
		"Collection stop is not allowed in this state.\n":          "",
		"Generating '/a'\nFATAL ERROR: Session.cpp(12): Throw in function Stop\nDynamic exception type: X\nstd::exception::what: IOException\n": "fatal error: std::exception::what: IOException",
		"Session shuts down due to a fatal error.\n":                                                                   "fatal error",
		"Generated:\n\t/a.qdstrm\n":                                                                                    "",
		"Generating '/t/nsys-report-1.qdstrm'\nGenerated:\n\t/t/nsys-report-1.qdstrm\n":                                "Failed to create '/a.qdstrm'",
		"Failed to create '/a.qdstrm': File exists.\nUse `--force-overwrite`\nGenerated:\n\t/t/nsys-report-1.qdstrm\n": "Failed to create '/a.qdstrm': File exists.",
	} {
		Equal(t, output, WhyUnsaved(output, "/a"), want)
	}
}

func TestATempDirThatTakesNoFileIsNamed(t *testing.T) {
	dir := t.TempDir()
	Must(t, CheckTempDir(dir))
	Equal(t, "files left", len(Glob(dir, "*")), 0)
	Must(t, os.Remove(dir))
	Fails(t, CheckTempDir(dir), "nsys needs a small file in "+filepath.Clean(dir), "no such file")
}
