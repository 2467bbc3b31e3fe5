package reportfile

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"

	"github.com/gpuwrap/gpuwrap/internal/analysis/render"
	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
)

// PackName is the directory in a report's pack, and with ".tar.gz" the usual name of the file.
func PackName(r *report.Report) string {
	if len(r.Jobs) == 0 {
		return "gpuwrap-report"
	}
	name := r.Jobs[0].Job
	if len(r.Jobs) > 1 && r.Runs[0].ArrayJob != "" {
		name = r.Runs[0].ArrayJob
	}
	return "gpuwrap-" + text.FileName(name)
}

// Pack writes the report in all three forms, and what its jobs have left but their raw traces.
// It takes the commands out of the report's findings, since those need the traces.
func Pack(path string, r *report.Report) error {
	for i := range r.Findings {
		r.Findings[i].Show = ""
	}
	var page, plain bytes.Buffer
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err := errors.Join(err, render.HTML(&page, r), render.Text(&plain, r, false), refuseTrace(path, true)); err != nil {
		return err
	}
	documents := map[string][]byte{archive.ReportFile: page.Bytes(), "report.txt": plain.Bytes(), "report.json": encoded}
	return safefile.WriteNamed(path, func(file *os.File) error { return archive.Pack(file, PackName(r), documents, r.Runs) })
}
