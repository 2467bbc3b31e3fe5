// Package ray runs a Ray cluster with one node in each task of a step.
//
// Task 0 is the head. It leaves an invitation in the job's archive, which is
// private and which all nodes see. Each other task then holds a connection to it,
// over which it reports on its Ray node and hears when to stop. So the death of
// either side is seen as that connection's end.
package ray

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
)

const (
	pollInterval = 100 * time.Millisecond
	// stopPatience is for Ray's orderly end, and for a driver that has lost its cluster.
	stopPatience = 10 * time.Second
	// flushTime lets the flush library save the actors' last kernels, and Ray their last events.
	flushTime = 300 * time.Millisecond
	readyMark = "Ray runtime started"
)

var (
	errInterrupted = errors.New("the job was signalled while Ray started")
	errTimeout     = errors.New("gave up waiting for Ray")
)

// Options describe one task's part in a cluster.
type Options struct {
	// Program is Ray's command; "" if there is none.
	Program string
	// Args give the node's resources, and then the user's own options.
	Args []string
	Env  environ.List

	Task int
	// Nodes names each task's node, or "" where that is not known.
	Nodes []string
	// Hosts are the addresses of this node and of the step's others.
	Host       string
	OtherHosts []string
	// Invitation is a file that all tasks can reach, and no other user can.
	Invitation string
	Timeout    time.Duration

	Family *child.Family
	// Interrupted ends the wait for the cluster.
	Interrupted <-chan struct{}
	// Record hears of each change to what is known of the node.
	Record func(job.Ray)
}

// Node is one task's "ray start --block".
type Node struct {
	Options
	facts    job.Ray
	deadline time.Time
	process  *child.Process
	// held keeps the ports and the directory, until Stop.
	held []io.Closer
}

// NewNode starts the clock on the cluster's start.
func NewNode(options Options) *Node {
	return &Node{Options: options, deadline: time.Now().Add(options.Timeout)}
}

// restartClock gives the workers their own time, once the head is up.
func (n *Node) restartClock() { n.deadline = time.Now().Add(n.Timeout) }

// Facts are the node's address and ports, once it has started.
func (n *Node) Facts() job.Ray { return n.facts }

func (n *Node) name(task int) string {
	if n.Nodes[task] == "" {
		return fmt.Sprint("task ", task)
	}
	return fmt.Sprintf("%s (task %d)", n.Nodes[task], task)
}

func (n *Node) logPath() string {
	return filepath.Join(n.facts.TempDir, fmt.Sprintf("start-task%d.log", n.Task))
}

// given returns the value of an option that the user has passed.
func (n *Node) given(flag string) (string, bool) {
	for i, arg := range n.Args {
		if value, ok := strings.CutPrefix(arg, flag+"="); ok {
			return value, true
		} else if arg == flag && i+1 < len(n.Args) {
			return n.Args[i+1], true
		}
	}
	return "", false
}

func (n *Node) choosePorts() (flags []string, err error) {
	ports := map[string]int{}
	for _, setting := range portSettings {
		chosen, isChosen := n.Env.Lookup(setting.variable)
		if setting.flag != "" {
			chosen, isChosen = n.given(setting.flag)
		}
		if setting.headOnly && n.Task > 0 {
			continue
		}
		if ports[setting.use], _ = strconv.Atoi(chosen); isChosen {
			continue
		}
		port, claim, err := reservePort()
		if err != nil {
			return nil, err
		}
		n.held, ports[setting.use] = append(n.held, claim), port
		if setting.flag != "" {
			flags = append(flags, fmt.Sprint(setting.flag, "=", port))
		} else {
			n.Env = n.Env.With(fmt.Sprint(setting.variable, "=", port))
		}
	}
	n.facts.Ports = ports
	// With no range, the kernel gives each worker a port.
	return append(flags, "--min-worker-port=0", "--max-worker-port=0"), nil
}

// authenticate keeps the token in a file, since a trace holds the environment.
// Releases of Ray before 2.52 ignore these variables.
func (n *Node) authenticate(token string) error {
	if slices.ContainsFunc(n.Env.Names(), func(name string) bool { return strings.HasPrefix(name, "RAY_AUTH_") }) {
		return nil
	}
	path := filepath.Join(n.facts.TempDir, "token")
	n.Env = n.Env.With("RAY_AUTH_MODE=token", "RAY_AUTH_TOKEN_PATH="+path)
	return safefile.Write(path, func(file *os.File) error {
		_, err := file.WriteString(token)
		return err
	})
}

// start returns once Ray is up on this node. abort ends the wait with its error.
func (n *Node) start(invited invitation, ip string, abort <-chan error) error {
	if n.Program == "" {
		return errors.New("the command ray is neither beside the driver's program nor on PATH")
	}
	n.facts.TempDir, n.facts.IP, n.facts.Address = string(invited.TempDir), ip, invited.Address
	dir, err := invited.TempDir.Enter()
	if err != nil {
		return err
	}
	n.held = append(n.held, dir)
	flags, err := n.choosePorts()
	if err = errors.Join(err, n.authenticate(invited.Token)); err != nil {
		return err
	}
	if n.Task == 0 {
		n.facts.Address = net.JoinHostPort(ip, strconv.Itoa(n.facts.Ports[PortGCS]))
		flags = append(flags, "--head", "--temp-dir="+invited.TempDir.forRay())
	} else {
		flags = append(flags, "--address="+invited.Address)
	}
	err = n.run(flags, abort)
	// A minimal install refuses a port for the client server, and a full one would take 10001.
	if err != nil && strings.Contains(err.Error(), "ray[client]") {
		n.facts.Ports = maps.Clone(n.facts.Ports)
		delete(n.facts.Ports, portClient)
		return n.run(slices.DeleteFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, clientFlag) }), abort)
	}
	return err
}

func (n *Node) run(flags []string, abort <-chan error) error {
	n.Record(n.facts)
	log, err := os.Create(n.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	argv := slices.Concat([]string{n.Program, "start", "--block", "--log-color=false", "--node-ip-address=" + n.facts.IP}, flags, n.Args)
	helper := child.Helper{Path: n.Program, Argv: argv, Env: n.Env.Without("RAY_ADDRESS"), Files: []*os.File{nil, log, log}, Service: true}
	if n.process, err = n.Family.Start(helper); err != nil {
		return err
	}
	return n.await(abort, func() (bool, error) {
		if n.process.Ended() {
			return false, n.death()
		}
		said, _ := os.ReadFile(n.logPath())
		return bytes.Contains(said, []byte(readyMark)), nil
	})
}

// await polls until the deadline of the cluster's start.
func (n *Node) await(abort <-chan error, done func() (bool, error)) error {
	for {
		if isDone, err := done(); isDone || err != nil {
			return err
		}
		if time.Now().After(n.deadline) {
			return fmt.Errorf("%w after %v (--ray-timeout)", errTimeout, n.Timeout)
		}
		select {
		case err := <-abort:
			return err
		case <-n.Interrupted:
			return errInterrupted
		case <-time.After(pollInterval):
		}
	}
}

// death picks the reason out of what "ray start" printed last.
func (n *Node) death() error {
	said, _ := os.ReadFile(n.logPath())
	// It ends without flushing its output, but names the dead process here too.
	exits, _ := filepath.Glob(filepath.Join(TempDir(n.facts.TempDir).forRay(), "session_2*/logs/ray_process_exit.log"))
	for _, path := range exits {
		more, _ := os.ReadFile(path)
		said = append(said, more...)
	}
	var reason string
	for line := range strings.Lines(string(said)) {
		_, message, logged := strings.Cut(line, " -- ")
		if !logged {
			message = line
		}
		if message = strings.TrimSpace(message); message != "" && !strings.Contains(reason, "[exit code") {
			reason = message
		}
	}
	return fmt.Errorf("ray start ended with %s: %s", child.Describe(n.process.Status), text.Clip(reason, 300))
}

// Stop ends every process of the task, and removes the directory once the
// node's last task has left it. After a failure, Ray's logs go to runDir.
func (n *Node) Stop(runDir string, keepLogs bool) error {
	if n.process != nil {
		time.Sleep(flushTime)
		n.process.Signal(syscall.SIGTERM)
		n.process.Wait(stopPatience)
	}
	n.Family.KillWorkload()
	for _, held := range n.held {
		_ = held.Close()
	}
	return TempDir(n.facts.TempDir).Remove(runDir, keepLogs)
}
