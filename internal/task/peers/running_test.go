package peers

import (
	"strings"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// echoPlaces is an srun that prints where it is to run, and what it is to ask there.
const echoPlaces = `for word; do case $word in --het-group=*|--jobid=*|--nodes=*|:|[0-9]*) printf '%s ' $word;; esac; done; echo`

func TestACaptureReachesWhatItsNameCovers(t *testing.T) {
	const components, elements = "echo 7 2 7+0; echo 8 1 7+1", "echo 10 1 9_0; echo 11 1 9_1; echo 9 1 9_2"
	for _, c := range []struct{ job, step, squeue, want string }{
		{"7", "", components, "--het-group=0 --jobid=7 --nodes=2 7 : --het-group=1 --jobid=7 --nodes=1 7 \n"},
		{"7+1", "", components, "--het-group=1 --jobid=7 --nodes=1 7 \n"},
		{"8", "3", "echo 8 1 7+1", "--het-group=1 --jobid=7 --nodes=1 7.3 \n"},
		{"9_[1-4]", "", elements, "job 9_1:\n--jobid=11 --nodes=1 11 \njob 9_2:\n--jobid=9 --nodes=1 9 \n"},
	} {
		t.Run(c.job, func(t *testing.T) {
			fakeSlurm(t, c.squeue, echoPlaces)
			var out strings.Builder
			Fails(t, Capturer{Job: c.job, Step: c.step, Duration: time.Second, Out: &out}.Everywhere(t.Context()), "no workload running")
			Equal(t, "what srun was told", out.String(), c.want)
		})
	}
}
