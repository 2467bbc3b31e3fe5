package owner

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/records"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func addLine(t *testing.T, dir, id, cluster string, uid, daysAgo int) {
	end := time.Now().UTC().AddDate(0, 0, -daysAgo)
	line := records.Line{
		Format: records.Format, Event: records.JobEnd, Job: id, Cluster: cluster, UID: uid, Node: "n1", GPUCount: 1, Start: end, End: end,
	}
	encoded, err := json.Marshal(line)
	Must(t, err)
	WriteFile(t, filepath.Join(dir, "n1", end.Format(time.DateOnly)+".jsonl"), string(encoded)+"\n")
}

func TestTheOwnerIsFoundInEachSource(t *testing.T) {
	root := Tree(t, map[string]string{
		"bin/squeue": "#!/bin/sh\ncase $* in *--jobs=1) echo '1|101|RUNNING|100|200|5:00|N/A|2|None|';; esac",
		"bin/sacct": "#!/bin/sh\ncase $* in *--jobs=[12]) " + strings.Join([]string{
			"echo '2|102|COMPLETED|300|400|5:00'", "echo '2.0||COMPLETED|310|400|'", "echo '2|999|COMPLETED|100|200|5:00'",
		}, ";") + ";; esac",
	})
	t.Setenv("PATH", filepath.Join(root, "bin"))
	sources := Sources{
		Slurm:    slurm.Client{Env: []string{"SLURM_CONF=" + WriteFile(t, filepath.Join(root, "slurm.conf"), "ClusterName=here\n")}},
		StateDir: filepath.Join(root, "state"),
		Records:  filepath.Join(root, "records"),
	}
	Must(t, spool.Announce(sources.StateDir, job.Manifest{Format: job.Format, Job: "3", UID: os.Getuid(), GID: os.Getgid()}))
	addLine(t, sources.Records, "4", "here", 999, 40)
	addLine(t, sources.Records, "4", "here", 104, 30)
	addLine(t, sources.Records, "4", "there", 998, 1)

	for _, c := range []struct {
		name, job string
		uid       int
		isKnown   bool
	}{
		{"in the queue", "1", 101, true},
		{"an element's step", "1_5.0", 101, true},
		{"the latest in the database", "2", 102, true},
		{"running on this node", "3", os.Getuid(), true},
		{"this cluster's latest in the records", "4", 104, true},
		{"nowhere", "5", 0, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			name, err := slurm.ParseJobName(c.job)
			Must(t, err)
			uid, isKnown := sources.Find(t.Context(), name)
			Equal(t, "it is known", isKnown, c.isKnown)
			Equal(t, "the user", uid, c.uid)
		})
	}
}
