package slurm

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestTheStateInALineOfSlurms(t *testing.T) {
	for _, c := range []struct{ name, line, state string }{
		{"sacct's cancel", "7|1000|CANCELLED by 1000|100|200|01:00:00", Cancelled},
		{"sacct's step", "7.0||TIMEOUT|100|200|", Timeout},
		{"squeue's pending job", "7|1000|PENDING|N/A|N/A|5:00|N/A|2|Resources|", Pending},
		{"a job that completes after its limit", "7|1000|COMPLETING|100|200|5:00|N/A|2|TimeLimit|", Timeout},
		{"a job that completes for another reason", "7|1000|COMPLETING|100|200|5:00|N/A|2|None|", Completing},
		{"a job that ended within its grace time", "7|1000|FAILED|100|200|5:00|190|2|NonZeroExitCode|", Preempted},
		{"a job that is still in its grace time", "7|1000|RUNNING|100|200|5:00|190|2|None|", Running},
	} {
		t.Run(c.name, func(t *testing.T) {
			record, _ := parseRecord(c.line)
			Equal(t, "the state", record.State, c.state)
		})
	}
}

func TestTimeLimitsAreRead(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"5:00": 5 * time.Minute, "01:30:00": 90 * time.Minute, "2-00:00:00": 48 * time.Hour, "UNLIMITED": 0, "1:x": 0, "": 0,
	} {
		Equal(t, text, parseTimeLimit(text), want)
	}
}

func TestAnyOutputGivesOnlyRecordsWithAnID(t *testing.T) {
	pieces := []string{"|", "|", "|", "7", ".", "\n", "-", ":", "COMPLETING", " ", "99999999999999999999", "\xff"}
	random := rand.New(rand.NewPCG(1, 2))
	for range Rounds(4000) {
		var output strings.Builder
		for range 30 {
			output.WriteString(pieces[random.IntN(len(pieces))])
		}
		for _, record := range parseRecords(output.String()) {
			Equal(t, "what is no digit in the id", strings.Trim(record.ID, "0123456789"), "")
		}
	}
}

// clientWith has a script stand in for squeue and sacct.
func clientWith(t *testing.T, script string, env ...string) Client {
	dir := t.TempDir()
	for _, name := range []string{"squeue", "sacct"} {
		Must(t, os.Chmod(WriteFile(t, filepath.Join(dir, name), "#!/bin/sh\n"+script+"\n"), 0o700))
	}
	t.Setenv("PATH", dir)
	return Client{Env: env}
}

func TestStandingExplainsAJobWithoutARecord(t *testing.T) {
	const pending = "echo '7|1000|PENDING|N/A|N/A|5:00|N/A|2|Resources|'\n"
	for _, c := range []struct{ name, script, want string }{
		{"pending", "echo a banner\n" + pending, "job 7 is pending (Slurm's reason: Resources)"},
		{"an array that has begun", pending + "echo '8|1000|RUNNING|1|2|5:00|N/A|2|None|'", "job 7 is running, but has no record yet"},
		{"ended", "echo '7|1000|FAILED|1|2|5:00|N/A|2|None|'", "job 7 has ended (Slurm's state: failed)"},
	} {
		t.Run(c.name, func(t *testing.T) {
			standing, _ := clientWith(t, c.script).Standing(t.Context(), "7")
			Contains(t, standing.String(), c.want)
		})
	}
}

func TestAnUnknownJobIsNoErrorButADeadControllerIs(t *testing.T) {
	_, err := clientWith(t, "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1").Queue(t.Context(), "7")
	Must(t, err)
	_, err = clientWith(t, "echo 'Unable to contact slurm controller' >&2; exit 1").Queue(t.Context(), "7")
	Fails(t, err, "squeue")
}

func TestTheUsersVariablesDoNotFilterTheAnswer(t *testing.T) {
	client := clientWith(t, `echo "7|1|[$SACCT_FORMAT$SLURM_CLUSTERS]$SLURM_TIME_FORMAT|1|2|3"`,
		"SACCT_FORMAT=x", "SLURM_CLUSTERS=other", "SLURM_TIME_FORMAT=relative")
	records, err := client.Accounting(t.Context(), "7")
	Must(t, err)
	Equal(t, "what sacct saw", records[0].State, "[]%s")
}

func TestOnlyThisClusterIsServed(t *testing.T) {
	client := Client{Env: []string{"SLURM_CONF=" + WriteFile(t, filepath.Join(t.TempDir(), "slurm.conf"), "ClusterName=Here\n")}}
	Equal(t, "this cluster", client.Serves("here"), true)
	Equal(t, "another", client.Serves("there"), false)
}
