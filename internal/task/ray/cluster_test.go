package ray

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const loopback = "127.0.0.1"

// A process can have only one Family, and Stop ends all of it. So these tests never run in parallel.
var family = sync.OnceValue(child.NewFamily)

// The bodies of scripts that stand in for "ray start --block".
const (
	rayComesUp = `echo "Ray runtime started."; exec sleep 600`
	rayFails   = `echo "2026-01-01 00:00:00,000 ERR scripts.py:1 -- no such resource"; exit 3`
)

// testCluster is the tasks of one step, all in the test's process.
type testCluster struct {
	t     *testing.T
	dir   string
	nodes []*Node
}

// newCluster gives each task a script for its Ray, which first records its arguments.
func newCluster(t *testing.T, scripts ...string) *testCluster {
	c := &testCluster{t: t, dir: t.TempDir()}
	var names []string
	for task := range scripts {
		names = append(names, fmt.Sprint("n", task+1))
	}
	for task, script := range scripts {
		program := WriteFile(t, filepath.Join(c.dir, fmt.Sprint("ray", task)), "#!/bin/sh\necho \"$@\" >\"$0.args\"\n"+script)
		c.nodes = append(c.nodes, NewNode(Options{
			Program: program, Env: environ.List{"PATH=/usr/bin:/bin"}, Task: task, Nodes: names,
			Invitation: filepath.Join(c.dir, "archive/invitation"), Timeout: 5 * time.Minute,
			Family: family(), Record: func(job.Ray) {},
		}))
	}
	t.Cleanup(func() {
		family().KillWorkload()
		for _, node := range c.nodes {
			Must(t, node.release(c.dir, false))
		}
	})
	return c
}

func (c *testCluster) arguments(task int) string { return Content(c.t, c.nodes[task].Program+".args") }

// startHead returns the head, and the coming result of its start.
func (c *testCluster) startHead() (*Head, <-chan error) {
	head := NewHead(c.nodes[0])
	c.t.Cleanup(head.withdrawInvitation)
	started := make(chan error, 1)
	go func() { started <- head.startAt(loopback) }()
	return head, started
}

// startWorker returns the coming result of task 1's Work.
func (c *testCluster) startWorker() <-chan error {
	ended := make(chan error, 1)
	go func() { ended <- c.nodes[1].Work(func() {}) }()
	return ended
}

// greetHead connects to the head in place of a worker. change may alter the greeting.
func (c *testCluster) greetHead(change func(*message)) *link {
	invited, err := c.nodes[1].awaitInvitation()
	Must(c.t, err)
	connection, err := net.Dial("tcp", invited.Control)
	Must(c.t, err)
	c.t.Cleanup(func() { _ = connection.Close() })
	greeting := message{Token: invited.Token, Task: 1}
	change(&greeting)
	head := newLink(connection)
	head.send(greeting)
	return head
}

func TestAClusterStartsAndIsDismissed(t *testing.T) {
	c := newCluster(t, rayComesUp, rayComesUp)
	worker := c.nodes[1]
	worker.Args = []string{"--num-cpus=3"}
	worked := c.startWorker()
	head, started := c.startHead()
	Must(t, <-started)

	facts := head.Facts()
	Equal(t, "the head's address", facts.Address, fmt.Sprint(loopback, ":", facts.Ports[PortGCS]))
	Equal(t, "the driver's RAY_ADDRESS", head.DriverEnv().Get("RAY_ADDRESS"), facts.Address)
	Contains(t, c.arguments(0), "start --block", "--head", "--temp-dir="+facts.TempDir+"/ray")
	Contains(t, c.arguments(1), "--address="+facts.Address, "--node-ip-address="+loopback, "--num-cpus=3")
	Equal(t, "the invitation is still there", exists(head.Invitation), false)

	var dismissing sync.WaitGroup
	dismissing.Go(func() { head.Dismiss(nil, true) })
	Equal(t, "what ends the worker", <-worked, error(Dismissal{KeepLogs: true}))
	Must(t, worker.Stop(c.dir, true))
	dismissing.Wait()
	Equal(t, "the directory exists while the head uses it", exists(facts.TempDir), true)

	Must(t, head.Stop(c.dir, true))
	Equal(t, "the head's Ray has ended", head.process.Ended(), true)
	Equal(t, "the directory exists after the head", exists(facts.TempDir), false)
	Contains(t, packedLogs(t, c.dir)["start-task1.log"], readyMark)
}

func TestTheTokenStaysOutOfTheEnvironment(t *testing.T) {
	head, started := newCluster(t, rayComesUp).startHead()
	Must(t, <-started)
	env := head.DriverEnv()
	token := Content(t, env.Get("RAY_AUTH_TOKEN_PATH"))
	Equal(t, "the mode", env.Get("RAY_AUTH_MODE"), "token")
	Equal(t, "the token is long", len(token) >= 32, true)
	Equal(t, "the environment holds it", strings.Contains(strings.Join(env, " "), token), false)
}

func TestTheUsersAuthenticationTakesOver(t *testing.T) {
	node := NewNode(Options{Env: environ.List{"RAY_AUTH_MODE=disabled"}})
	node.facts.TempDir = t.TempDir()
	Must(t, node.authenticate("unused"))
	Equal(t, "the mode", node.Env.Get("RAY_AUTH_MODE"), "disabled")
	Equal(t, "the token's path", node.Env.Get("RAY_AUTH_TOKEN_PATH"), "")
}

func TestAHeadThatFailsSaysWhy(t *testing.T) {
	for _, c := range []struct{ name, script, want string }{
		{"its last line", rayFails, "n1 (task 0): ray start ended with exit status 3: no such resource"},
		{"a dead process", `echo "raylet [exit code=-9]"; echo "Remaining processes will be killed."; exit 1`, ": raylet [exit code=-9]"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, started := newCluster(t, c.script).startHead()
			Fails(t, <-started, c.want)
		})
	}
}

func TestAHeadWithoutRaySaysWhereItLooked(t *testing.T) {
	c := newCluster(t, rayComesUp)
	c.nodes[0].Program = ""
	_, started := c.startHead()
	Fails(t, <-started, "nor on PATH")
}

func TestARayWithoutTheClientServerGetsNoPortForIt(t *testing.T) {
	const refusal = `case "$*" in *--ray-client-server-port*) echo "Ray Client requires pip package ray[client]"; exit 1;; esac; `
	head, started := newCluster(t, refusal+rayComesUp).startHead()
	Must(t, <-started)
	Equal(t, "the client server's port", head.Facts().Ports[portClient], 0)
}

func TestAWorkerThatCannotStartFailsTheHead(t *testing.T) {
	c := newCluster(t, rayComesUp, rayFails)
	worked := c.startWorker()
	_, started := c.startHead()
	Fails(t, <-worked, "no such resource")
	Fails(t, <-started, "n2 (task 1): ray start ended with exit status 3")
}

func TestAWorkersRayThatDiesIsNamed(t *testing.T) {
	c := newCluster(t, rayComesUp, rayComesUp)
	pidFile := filepath.Join(c.dir, "pid")
	WriteFile(t, c.nodes[1].Program, "#!/bin/sh\necho $$ >'"+pidFile+"'\n"+rayComesUp)
	worked := c.startWorker()
	head, started := c.startHead()
	Must(t, <-started)
	pid, err := strconv.Atoi(strings.TrimSpace(Content(t, pidFile)))
	Must(t, err)
	Must(t, syscall.Kill(pid, syscall.SIGKILL))
	Fails(t, <-worked, "ray start ended with killed")
	Fails(t, <-head.Failed, "n2 (task 1): ray start ended with killed")
}

func TestTheHeadAdmitsOnlyItsWorkersAndMissesThem(t *testing.T) {
	c := newCluster(t, rayComesUp, rayComesUp)
	head, started := c.startHead()
	for name, change := range map[string]func(*message){
		"a wrong token":          func(m *message) { m.Token = "stale" },
		"the head's own number":  func(m *message) { m.Task = 0 },
		"a task beyond the step": func(m *message) { m.Task = 2 },
	} {
		_, err := c.greetHead(change).receive()
		Equal(t, "the answer to "+name, err, io.EOF)
	}

	worker := c.greetHead(func(*message) {})
	told, err := worker.receive()
	Must(t, err)
	worker.send(message{Joined: true})
	Must(t, <-started)
	Equal(t, "the address that the worker is told", told.Address, head.Facts().Address)
	Must(t, worker.Close())
	Fails(t, <-head.Failed, "n2 (task 1): its task was killed")
}

func TestAWorkerStopsWithTheHead(t *testing.T) {
	for _, c := range []struct {
		name string
		head func(worker *link)
		want string
	}{
		{"the head dies", func(worker *link) { _ = worker.Close() }, "the head, n1 (task 0), was killed or is down"},
		{"the head has failed", func(worker *link) { worker.send(message{Stop: true, Failure: "no memory"}) }, "no memory"},
	} {
		t.Run(c.name, func(t *testing.T) {
			cluster := newCluster(t, rayComesUp, rayComesUp)
			listener, err := net.Listen("tcp", loopback+":0")
			Must(t, err)
			defer listener.Close()
			path := cluster.nodes[1].Invitation
			Must(t, os.Mkdir(filepath.Dir(path), 0o700))
			Must(t, safefile.WriteJSON(path, invitation{Format: job.Format, Control: listener.Addr().String()}))
			worked := cluster.startWorker()
			connection, err := listener.Accept()
			Must(t, err)
			defer connection.Close()
			c.head(newLink(connection))
			Fails(t, <-worked, c.want)
		})
	}
}

func TestAWorkerGivesUpWithoutAnInvitation(t *testing.T) {
	interrupted := make(chan struct{})
	close(interrupted)
	for _, c := range []struct {
		name    string
		options Options
		want    error
	}{
		{"at the timeout", Options{Timeout: time.Nanosecond}, errTimeout},
		{"at a signal", Options{Timeout: time.Hour, Interrupted: interrupted}, errInterrupted},
	} {
		t.Run(c.name, func(t *testing.T) {
			c.options.Task = 1
			c.options.Nodes = []string{"n1", "n2"}
			c.options.Invitation = filepath.Join(t.TempDir(), "invitation")
			err := NewNode(c.options).Work(func() { t.Error("it joined") })
			Fails(t, err, "no word from the head, n1 (task 0)")
			Fails(t, err, c.want.Error())
		})
	}
}

func TestMissingNodesAreNamed(t *testing.T) {
	for _, c := range []struct {
		name  string
		nodes []string
		want  string
	}{
		{"none", []string{"n1"}, ""},
		{"with and without a node's name", []string{"n1", "n2", ""}, "n2 (task 1), task 2"},
		{"many", make([]string, 12), "task 1, task 2, task 3, task 4, task 5, task 6, task 7, task 8, 3 more"},
	} {
		t.Run(c.name, func(t *testing.T) {
			Equal(t, "the missing nodes", NewHead(NewNode(Options{Nodes: c.nodes})).missing(), c.want)
		})
	}
}
