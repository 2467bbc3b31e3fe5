package live

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestEachComponentIsWatchedThroughItsOwnSrun(t *testing.T) {
	s := newSite(t)
	s.options.Watching = true
	leader, _ := strconv.Atoi(s.id)
	second := strconv.Itoa(leader + 1)
	s.script("squeue", fmt.Sprintf("case $* in *%%A*) echo %s 1 %[1]s+0; echo %s 1 %[1]s+1;; *) echo '%[3]s';; esac",
		s.id, second, queueLine(s.id+"@"+s.id, "RUNNING", "None")))
	inSecond := func(run *job.Run) { run.Component = 1 }
	// As the real one does, it refuses a step that does not name its component.
	s.script("srun", "answer() { case $1 in --het-group=0) "+answerOf(t, s.add("0", 0))+";; --het-group=1) "+answerOf(t, s.add("1", 1, inSecond))+
		";; *) exit 1;; esac; }\nanswer $1; while read -r line; do answer $1; done")
	for arg, want := range map[string]string{
		s.id: "0.0:live 1.1:live", s.id + ".extern": "0.0:live 1.1:live", s.id + "+0": "0.0:live", s.id + "+1": "1.1:live", second + ".1": "1.1:live",
	} {
		observer, err := Open(t.Context(), s.options, arg)
		Must(t, err)
		for range 2 {
			moment, err := observer.Observe(t.Context())
			Must(t, err)
			Equal(t, "the tasks of "+arg, shown(moment), want)
		}
		observer.Close()
	}
}

func TestElementsThatWaitAreShownAsPending(t *testing.T) {
	s := newSite(t)
	s.queue("PENDING", "Resources")
	moment, err := s.observe(s.id + "_[3-9%2]")
	Must(t, err)
	Equal(t, "the job", moment.Job, s.id+"_3")
	Equal(t, "the state", moment.State, Pending)
}
