package doctor

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/analysis/report"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestJob(t *testing.T) {
	for name, c := range map[string]struct {
		report             string
		problems, warnings int
		text               string
	}{
		"sound":            {`{"tasks": [{}], "traces": [{}], "findings": [{"id": "input-starved"}]}`, 0, 0, "1 trace, all complete"},
		"a damaged record": {`{"problems": ["run.json is damaged"]}`, 1, 0, "run.json is damaged"},
		"unrecorded tasks": {`{"jobs": [{"job": "7", "unrecorded_tasks": 2}]}`, 1, 0, "job 7 has no record of 2 tasks"},
		"untraced":         {`{"tasks": [{"untraced": "it has no GPU"}]}`, 0, 1, "nothing was traced: it has no GPU"},
		"a failing GPU":    {`{"findings": [{"id": "gpu-errors", "summary": "Xid 79"}]}`, 1, 0, "Xid 79"},
		"one cause, twice": {
			`{"traces": [{"task": 3, "state": "partial", "cause": "killed"}, {"task": 4, "cause": "killed"}]}`,
			1, 0, "the trace of task 3 is partial",
		},
	} {
		var r report.Report
		Must(t, json.Unmarshal([]byte(c.report), &r))
		result := Job(&r)
		Equal(t, name+": problems", result.Count(Problem), c.problems)
		Equal(t, name+": warnings", result.Count(Warning), c.warnings)
		Contains(t, strings.Join(result.Lines(), "\n"), c.text)
	}
}
