package live

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/archive"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
	"github.com/gpuwrap/gpuwrap/internal/task/peers"
	"github.com/gpuwrap/gpuwrap/internal/task/present"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// site is an archive, and a PATH with nothing but the scripts that a test puts there.
type site struct {
	t       *testing.T
	dir, id string
	options Options
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir(), id: strconv.Itoa(1e9 + rand.IntN(1e9))}
	t.Setenv("PATH", s.dir)
	s.options = Options{
		Layout: archive.Layout{Template: s.dir + "/{cluster}/{job}"}, Env: []string{"SLURM_CONF=" + s.script("slurm.conf", "")}, Wait: time.Minute,
	}
	return s
}

func (s *site) script(name, content string) string {
	return WriteFile(s.t, filepath.Join(s.dir, name), "#!/bin/sh\n"+content+"\n")
}

// queue has squeue give the job this state, on two nodes.
func (s *site) queue(state, reason string) {
	s.script("squeue", fmt.Sprintf("case $* in *%%A*) echo %s 2;; *) echo '%s';; esac", s.id, queueLine(s.id, state, reason)))
}

func queueLine(id, state, reason string) string {
	return fmt.Sprintf("%s|%d|%s|0|0|10:00|N/A|2|%s|", id, os.Getuid(), state, reason)
}

func seen(program string) stacks.Snapshot {
	return stacks.Snapshot{Format: stacks.Format, Processes: []stacks.Process{{Role: stacks.RoleRank, Program: program}}}
}

// add archives a run with stacks. It runs still, unless edit ends it.
func (s *site) add(step string, task int, edit ...func(*job.Run)) *job.Run {
	run := &job.Run{
		Format: job.Format, Manifest: job.Manifest{Cluster: "c", Job: s.id, Node: fmt.Sprint("n", task)}, Step: step, Task: task, Tasks: 1,
		Invocation: fmt.Sprint(rand.Uint32()), Program: "python", StartedAt: time.Now().Add(-time.Hour), UpdatedAt: time.Now(),
		HeartbeatSeconds: 600, Limits: job.Limits{GPUs: []job.GPU{{UUID: "A"}}},
	}
	for _, change := range edit {
		change(run)
	}
	Must(s.t, os.MkdirAll(s.runDir(run), 0o700))
	Must(s.t, safefile.WriteJSON(filepath.Join(s.runDir(run), job.RunFile), run))
	if run.Program != "true" {
		Must(s.t, safefile.WriteJSON(filepath.Join(s.runDir(run), job.LastStacksFile), seen("archived")))
	}
	return run
}

func (s *site) runDir(run *job.Run) string {
	return filepath.Join(s.dir, "c", run.JobID(), job.RunsDir, run.DirName())
}

// ran is for a run that lasted one minute, the nth of the job.
func ran(minute int) func(*job.Run) {
	return func(run *job.Run) {
		run.StartedAt = time.Unix(1_700_000_000+100*int64(minute), 0)
		run.Exit = &job.Exit{At: run.StartedAt.Add(time.Minute)}
		run.Finished = true
	}
}

// answerOf is a command for srun's script, which prints a node's parcel.
func answerOf(t *testing.T, run *job.Run) string {
	task := present.Describe(run)
	task.Stacks = seen("live")
	var parcel strings.Builder
	Must(t, peers.SendParcel(&parcel, run.Manifest.Node, []present.Task{task}))
	return "printf '" + parcel.String() + "'\n"
}

func (s *site) observe(arg string) (*Moment, error) {
	observer, err := Open(s.t.Context(), s.options, arg)
	if err != nil {
		return nil, err
	}
	defer observer.Close()
	return observer.Observe(s.t.Context())
}

// shown lists a moment's tasks as in "0.1:live".
func shown(moment *Moment) string {
	var tasks []string
	for _, task := range moment.Tasks {
		source := "none"
		if len(task.Stacks.Processes) > 0 {
			source = task.Stacks.Processes[0].Program
		}
		tasks = append(tasks, fmt.Sprintf("%s.%d:%s", task.Step, task.Task.Task, source))
	}
	return strings.Join(tasks, " ")
}

func TestTheArchiveStandsInForNodesThatDoNotAnswer(t *testing.T) {
	for name, c := range map[string]struct {
		answering       int
		then, want, why string
	}{
		"all answer":   {answering: 2, want: "0.0:live 0.1:live"},
		"a node fails": {answering: 1, then: "exit 1", want: "0.0:live 0.1:archived", why: "srun: exit status 1"},
		"a step limit": {then: "echo 'srun: error: Step limit reached' >&2; exit 1", want: "0.0:archived 0.1:archived", why: "Step limit reached"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.queue("RUNNING", "None")
			answers := []string{answerOf(t, s.add("0", 0)), answerOf(t, s.add("0", 1))}
			s.script("srun", strings.Join(answers[:c.answering], "")+c.then)
			moment, err := s.observe(s.id)
			Must(t, err)
			Equal(t, "the state", moment.State, Running)
			Equal(t, "the tasks", shown(moment), c.want)
			Contains(t, strings.Join(moment.Notes, "\n"), c.why)
		})
	}
}

func TestAStepThatHangsIsGivenUpOn(t *testing.T) {
	newSite(t).script("srun", "exec /bin/sleep 600")
	relays, err := startStep(Relay{Job: "7", Wait: 20 * time.Millisecond}, 2, nil)
	Must(t, err)
	defer relays.close()
	_, problem := relays.round(t.Context())
	Equal(t, "the problem", problem, "2 nodes gave no answer in 20ms")
}

func TestWatchingUsesOneStep(t *testing.T) {
	s := newSite(t)
	s.options.Watching = true
	s.queue("RUNNING", "None")
	answers := answerOf(t, s.add("0", 0)) + answerOf(t, s.add("0", 1))
	s.script("srun", "echo step >>"+s.dir+"/steps\n"+answers+"while read -r line; do "+answers+"done")
	observer, err := Open(t.Context(), s.options, "")
	Must(t, err)
	defer observer.Close()
	for range 3 {
		moment, err := observer.Observe(t.Context())
		Must(t, err)
		Equal(t, "the tasks", shown(moment), "0.0:live 0.1:live")
	}
	Equal(t, "the steps", Content(t, s.dir+"/steps"), "step\n")
}

func TestARefusedStepIsNotTriedAgainAtOnce(t *testing.T) {
	s := newSite(t)
	s.queue("RUNNING", "None")
	s.script("srun", "echo step >>"+s.dir+"/steps; exit 1")
	n := nodes{relay: Relay{Job: s.id, Wait: time.Minute, Brief: true}, env: s.options.Env}
	defer n.close()
	for _, second := range []int64{0, 1, 30, 61, 62, 130} {
		n.askThroughSlurm(t.Context(), time.Unix(second, 0))
	}
	Equal(t, "the steps", Content(t, s.dir+"/steps"), "step\nstep\n")
}

func TestAJobWithoutARecord(t *testing.T) {
	s := newSite(t)
	_, err := s.observe(s.id)
	Fails(t, err, "job "+s.id+" is not in")
	_, err = s.observe("")
	Fails(t, err, "no jobs yet")

	s.queue("PENDING", "Resources")
	moment, err := s.observe(s.id)
	Must(t, err)
	Equal(t, "the state", moment.State, Pending)
	Equal(t, "the reason", moment.Reason, "Resources")

	s.queue("RUNNING", "None")
	_, err = s.observe(s.id)
	Fails(t, err, "is running", "could not be asked")
	s.queue("FAILED", "None")
	_, err = s.observe(s.id)
	Fails(t, err, "has ended")
}

func TestStepsAndAttemptsAreNotMixed(t *testing.T) {
	requeued := func(run *job.Run) { run.Manifest.Attempt = 1 }
	named := func(program string) func(*job.Run) { return func(run *job.Run) { run.Program = program } }
	for name, c := range map[string]struct {
		fill             func(*site)
		step, want, note string
	}{
		"the step that runs": {want: "1.0:archived", note: "left out: 0.", fill: func(s *site) {
			s.add("0", 0, ran(1))
			s.add("1", 0)
			s.add("batch", 0, named("srun train.py"))
		}},
		"the step that was named": {step: ".0", want: "0.0:archived", fill: func(s *site) {
			s.add("0", 0, ran(1))
			s.add("1", 0)
		}},
		"the last step with stacks": {want: "0.0:archived", note: "left out: 1.", fill: func(s *site) {
			s.add("0", 0, ran(1))
			s.add("1", 0, ran(2), named("true"))
		}},
		"the last attempt": {want: "0.1:archived", note: "try 2", fill: func(s *site) {
			s.add("0", 0, ran(1))
			s.add("0", 1, ran(2), requeued)
		}},
		"a script's last run": {want: "batch.0:archived", note: "Other runs", fill: func(s *site) {
			s.add("batch", 0, ran(1))
			s.add("batch", 0, ran(2))
		}},
		"a task that ended early": {want: "0.0:archived 0.1:none", fill: func(s *site) {
			s.add("0", 0)
			s.add("0", 1, ran(1), named("true"))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			c.fill(s)
			moment, err := s.observe(s.id + c.step)
			Must(t, err)
			Equal(t, "the tasks", shown(moment), c.want)
			Contains(t, strings.Join(moment.Notes, "\n"), c.note)
		})
	}
}

func TestALabelOrARunsDirectoryNamesJustThatRun(t *testing.T) {
	s := newSite(t)
	first := s.add("0", 0, ran(1), func(run *job.Run) { run.Label = "baseline" })
	s.add("1", 0)
	for _, arg := range []string{"baseline", s.runDir(first)} {
		observer, err := Open(t.Context(), s.options, arg)
		Must(t, err)
		Must(t, observer.Follow(t.Context(), func(moment *Moment) error {
			Equal(t, "the tasks", shown(moment), "0.0:archived")
			Equal(t, "the state", moment.State, Ended)
			return nil
		}))
	}
}

func TestARelayAnswersWithPlacesUntilItsInputEnds(t *testing.T) {
	id := fmt.Sprint("local-test-", rand.Uint64())
	library := job.Frame{File: "/env/lib/python3.12/site-packages/torch/nn.py", Function: "forward"}
	task := present.Task{Stacks: seen("python")}
	task.Stacks.Processes[0].Threads = []stacks.Thread{{Frames: []job.Frame{library, library, {File: "/u/a.py"}, {File: "/u/b.py"}}}, {}}
	defer peers.ServeLooks([]string{id}, func() any { return task })()

	var answers []present.Task
	out := &peers.ParcelReader[[]present.Task]{Take: func(_ string, tasks []present.Task) { answers = append(answers, tasks...) }}
	Must(t, Relay{Job: id, Wait: time.Minute, Brief: true}.Run(t.Context(), strings.NewReader("\n"), out))
	if len(answers) != 2 {
		t.Fatalf("%d answers, want one at the start and one for the request", len(answers))
	}
	threads := answers[0].Stacks.Processes[0].Threads
	Equal(t, "threads", len(threads), 1)
	Equal(t, "frames", fmt.Sprint(threads[0].Frames), "[nn.py:0 in forward a.py:0 in ]")

	ended, end := context.WithCancel(t.Context())
	end()
	never, writer := io.Pipe()
	defer writer.Close()
	Must(t, Relay{Job: id, Wait: time.Minute}.Run(ended, never, io.Discard))
}
