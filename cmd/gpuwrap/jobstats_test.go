package main

import (
	"fmt"
	"os"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// addFinishedJob gives the site's records a line of job 7, and puts scripts on PATH for sacct and for a release of sacctmgr.
func (h *home) addFinishedJob(release string) {
	end := time.Now().UTC().Add(-time.Minute)
	start := end.Add(-time.Minute)
	line := fmt.Sprintf(`{"format":1,"event":"job-end","job":"7","uid":5,"node":"n1","gpu_count":1,"start":%q,"end":%q,"seconds":60,"cluster":"c",`+
		`"gpu_usage":[{"minor":0,"measured_seconds":60,"mean_load_percent":50}]}`, start.Format(time.RFC3339), end.Format(time.RFC3339))
	WriteFile(h.t, h.path("records/n1/"+end.Format(time.DateOnly)+".jsonl"), line+"\n")
	WriteFile(h.t, siteFile, "shared_record_dir = '"+h.path("records")+"'")
	columns := fmt.Sprintf("7 7_2 c 1 5 COMPLETED %[1]d %[1]d %[2]d n1 gres/gpu=1 ''", start.Unix(), end.Unix())
	WriteFile(h.t, h.path("bin/sacct"), "#!/bin/sh\nprintf \"%s${3#--delimiter=}\" "+columns+"\n")
	WriteFile(h.t, h.path("bin/sacctmgr"), "#!/bin/sh\necho slurm "+release+"\necho \"$@\" >>"+h.path("calls")+"\n")
	h.t.Setenv("PATH", h.path("bin")+":"+os.Getenv("PATH"))
}

func TestJobstatsStoresWhatItsDryRunShows(t *testing.T) {
	h := newHome(t)
	h.addFinishedJob("23.02.1")
	Contains(t, h.run("jobstats", "--dry-run").exits(0).stdout,
		`c job 7_2: would be stored as {"gpus":1,"total_time":60,"nodes":{"n1":{"gpu_utilization":{"0":50}}}}`)
	Equal(t, "a dry run called sacctmgr", h.has(h.path("calls")), false)
	Contains(t, h.run("jobstats", "--since", "2199-03").exits(0).stdout, "no GPU job that ended since 2199-03-01")
	Contains(t, h.run("jobstats", "--dry-run", "--since", "yesterday").exits(0).stdout, "1 GPU job since")
	Contains(t, h.run("jobstats").exits(0).stdout, "1 GPU job since", "1 stored")
	Contains(t, Content(t, h.path("calls")), "modify job where Cluster=c JobID=7_2 set AdminComment=JS1:H4sI")
}

func TestJobstatsSaysWhyItCannotWork(t *testing.T) {
	h := newHome(t)
	h.addFinishedJob("22.05.8")
	Contains(t, h.run("jobstats").exits(exitFailed).stderr, "lower case", "--mysql")
	Equal(t, "the calls of sacctmgr", Content(t, h.path("calls")), "--version\n")
	Contains(t, h.run("jobstats", "--mysql", "absent.cnf").exits(exitFailed).stderr, "--mysql", "absent.cnf")
	Contains(t, h.run("jobstats", "--dry-run", "absent").exits(exitFailed).stderr, "absent")
	Contains(t, h.run("jobstats", "--since", "30").exits(exitRefused).stderr, "--since", "is not a time")
	Contains(t, h.run("jobstats", "--wait", "long").exits(exitRefused).stderr, "--wait")
}
