package peers

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestEachWrapperOnTheNodeGetsALine(t *testing.T) {
	id := newJob()
	serveAs(t, id, 1, &Reply{Task: "task 1", Error: "it is not traced: \x1b[2J"})
	serveAs(t, id, 2, &Reply{Task: "task 0", Window: 3})
	serveAs(t, id, 3, nil)
	var out strings.Builder
	Must(t, Capturer{Job: id, Duration: time.Second, Out: &out}.Here())

	lines := strings.Split(strings.TrimSuffix(out.String(), "\n"), "\n")
	if len(lines) != 3 {
		t.Fatalf("the lines are %q, want three", lines)
	}
	Equal(t, "the first line", lines[0], "task 0: saved window 3")
	Contains(t, lines[1], "task 1: no window: it is not traced")
	Equal(t, "an escape reaches the terminal", strings.Contains(lines[1], "\x1b"), false)
	Contains(t, lines[2], "wrapper 3: no window: the task ended before it answered")
}

func TestANodeAnswersInJSON(t *testing.T) {
	id := newJob()
	serveAs(t, id, 1, &Reply{Task: "task 0", Window: 3})
	var out strings.Builder
	Must(t, Capturer{Job: id, Duration: time.Second, Out: &out}.HereAsJSON())
	Equal(t, "output", out.String(), `{"task":"task 0","window":3}`+"\n")
}

func TestALocalRunIsAskedWithoutSlurm(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	var out strings.Builder
	capture := Capturer{Job: newJob(), Duration: time.Second, Out: &out}
	Fails(t, capture.Everywhere(t.Context()), "no workload running")
	serveAs(t, capture.Job, 1, &Reply{Task: "task 0", Window: 1})
	Must(t, capture.Everywhere(t.Context()))
	Equal(t, "output", out.String(), "task 0: saved window 1\nsee it with: gpuwrap report "+capture.Job+"\n")
}

// fakeSlurm puts these two scripts, and nothing else, on the PATH.
func fakeSlurm(t *testing.T, squeue, srun string) {
	t.Setenv("PATH", Tree(t, map[string]string{"squeue": "#!/bin/sh\n" + squeue, "srun": "#!/bin/sh\n" + srun}))
}

func TestTheNodesAnswersDecideTheOutcome(t *testing.T) {
	const (
		saved     = `echo '{"task":"task 0","window":1}';`
		savedLine = "task 0: saved window 1\n"
		hint      = "see it with: gpuwrap report 12_3\n"
	)
	for name, c := range map[string]struct{ squeue, srun, want, failure string }{
		"one of two saved": {
			squeue: "echo 15 2", srun: saved + `echo '{"task":"task 1","error":"it is not traced"}'`,
			want: savedLine + "task 1: no window: it is not traced\n" + hint,
		},
		"a refusal that reads like a success": {
			squeue: "echo 15 1", srun: `echo '{"task":"task 0","error":"nsys: saved window 1 badly"}'`,
			want: "task 0: no window: nsys: saved window 1 badly\n", failure: "no window was saved",
		},
		"only a site's banner": {squeue: "echo 15 1", srun: "printf welcome", want: "welcome", failure: "no workload running"},
		"a node failed":        {squeue: "echo 15 2", srun: saved + "exit 9", want: savedLine + hint, failure: "srun: exit status 9"},
		"not running":          {failure: "job 12_3 is not running"},
		"unknown to Slurm":     {squeue: "echo Invalid job id >&2; exit 1", failure: "is not running: Invalid job id"},
		"squeue failed":        {squeue: "exit 2", failure: "squeue: exit status 2"},
		"a short listing":      {squeue: "echo 15", failure: "is not running"},
		"a whole array":        {squeue: "echo 15 1; echo 16 1", failure: "is an array"},
	} {
		t.Run(name, func(t *testing.T) {
			fakeSlurm(t, c.squeue, c.srun)
			var out strings.Builder
			err := Capturer{Job: "12_3", Duration: time.Second, Out: &out}.Everywhere(t.Context())
			Equal(t, "output", out.String(), c.want)
			if c.failure == "" {
				Must(t, err)
			} else {
				Fails(t, err, c.failure)
			}
		})
	}
}

func TestSrunGetsTheJobsOwnIDAndNoneOfTheCallersOptions(t *testing.T) {
	fakeSlurm(t, "echo 15 2", `echo "$@"; echo "ntasks=$SLURM_NTASKS debug=$SRUN_DEBUG conf=$SLURM_CONF home=$HOME"`)
	env := environ.List{"SLURM_NTASKS=8", "SRUN_DEBUG=1", "SLURM_CONF=/etc/s.conf", "HOME=/home/u"}
	var out strings.Builder
	err := Capturer{Job: "12_3", Duration: time.Second, Env: env, Out: &out}.Everywhere(t.Context())
	Fails(t, err, "no workload running")
	Contains(t, out.String(), "--jobid=15 ", "--nodes=2 --ntasks=2 ", filepath.Base(os.Args[0])+" capture --here --json --duration=1s 15\n")
	Contains(t, out.String(), "ntasks= debug= conf=/etc/s.conf home=/home/u\n")
}

func TestRepliesAreReadHoweverTheOutputIsCut(t *testing.T) {
	want := []Reply{{Task: "task 0", Window: 2}, {Task: "task 1", Error: "two\nlines"}}
	const others = "a banner\n{\"json\":\"of somebody else's\"}\n"
	first, _ := json.Marshal(want[0])
	second, _ := json.Marshal(want[1])
	output := string(first) + "\n" + others + string(second)

	random := rand.New(rand.NewPCG(3, 4))
	for range Rounds(500) {
		var got []Reply
		var passedOn strings.Builder
		reader := replyReader{other: &passedOn, take: func(reply Reply) error {
			got = append(got, reply)
			return nil
		}}
		for piece := range slices.Chunk([]byte(output), 1+random.IntN(len(output))) {
			_, err := reader.Write(piece)
			Must(t, err)
		}
		Must(t, reader.flush())
		Equal(t, "the replies are intact", slices.Equal(got, want), true)
		Equal(t, "the other lines", passedOn.String(), others)
	}
}
