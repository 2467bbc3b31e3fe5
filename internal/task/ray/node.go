package ray

import (
	"bytes"
	"cmp"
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
	// stopTimeout is how long Ray gets to end after SIGTERM, and the workers to leave once dismissed.
	stopTimeout = 10 * time.Second
	// flushTime lets the flush library save the actors' last kernels, and Ray their last events.
	flushTime = 300 * time.Millisecond
	// readyMark is what "ray start" prints once its node is up.
	readyMark = "Ray runtime started"
	// addressVariable names the cluster that ray.init joins.
	addressVariable = "RAY_ADDRESS"
	// insideCure is for an environment that gpuwrap cannot enter by itself.
	insideCure = "if a launcher or a script sets up the driver's environment, put gpuwrap inside it: LAUNCHER gpuwrap --ray -- python driver.py"
)

var (
	errInterrupted = errors.New("the job was signalled while Ray started")
	errTimeout     = errors.New("gave up waiting for Ray")
)

// Options describe one task's part in a cluster.
type Options struct {
	// Program is Ray's command, or else the Launcher's; "" if there is none.
	Program  string
	Launcher Launcher
	// Args give the node's resources, and then the user's own options.
	Args Args
	Env  environ.List

	Task int
	// Nodes names each task's node, or "" where that is not known.
	Nodes []string
	// Host is this node's address, and OtherHosts are those of the step's other nodes.
	Host       string
	OtherHosts []string
	// Interfaces are the user's choices of a network, best first: patterns for an interface's name, or prefixes.
	Interfaces []string
	// Invitation is a file that all tasks can reach, and no other user can.
	Invitation string
	Timeout    time.Duration

	Family *child.Family
	// Interrupted ends the wait for the cluster.
	Interrupted <-chan struct{}
	// Record is called with the node's facts whenever they change.
	Record func(job.Ray)
	Warn   func(format string, args ...any)
}

// Node is one task's "ray start --block".
type Node struct {
	Options
	facts    job.Ray
	deadline time.Time
	process  *child.Process
	// usersDir is where the user wants Ray's files, or "".
	usersDir string
	isHalted bool
	// held is what Stop releases: the reserved ports, the directory, and a worker's link.
	held []io.Closer
}

// NewNode starts the clock on the cluster's start.
func NewNode(options Options) *Node {
	return &Node{Options: options, deadline: time.Now().Add(options.Timeout)}
}

// restartClock gives the workers the whole timeout again, once the head is up.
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

// raysDir holds Ray's sessions.
func (n *Node) raysDir() string { return cmp.Or(n.usersDir, TempDir(n.facts.TempDir).short().forRay()) }

// carry prepares an environment for the launcher, if there is one.
func (n *Node) carry(env environ.List) environ.List {
	dirs := slices.Compact([]string{n.facts.TempDir, string(TempDir(n.facts.TempDir).short())})
	if n.usersDir != "" {
		dirs = append(dirs, n.usersDir)
	}
	return n.Launcher.carry(env, dirs...)
}

// authenticate has Ray demand the token. That goes in a file, since a trace holds the environment.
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
		return errors.New("the command ray is neither beside the driver's program nor on PATH; " + insideCure)
	}
	n.facts.TempDir = string(invited.TempDir)
	n.facts.IP = ip
	n.facts.Address = invited.Address
	dir, err := invited.TempDir.Enter()
	if err != nil {
		return err
	}
	n.held = append(n.held, dir)
	if err := invited.TempDir.link(); err != nil {
		return err
	}
	n.usersDir = invited.UsersDir
	if n.usersDir != "" && n.Launcher.IsContainer() {
		_ = os.MkdirAll(n.usersDir, 0o700) // only what exists can be bound, and the launcher tells of a failure
	}
	flags, err := n.choosePorts()
	if err != nil {
		return err
	}
	if err := n.authenticate(invited.Token); err != nil {
		return err
	}
	if n.Task == 0 {
		n.facts.Address = net.JoinHostPort(ip, strconv.Itoa(n.facts.Ports[PortGCS]))
		flags = append(flags, headFlag, tempDirFlag+"="+n.raysDir())
	} else {
		flags = append(flags, "--address="+invited.Address)
	}
	err = n.run(flags, abort)
	// Ray without the "client" extra refuses a port for the client server. The flag must
	// be tried all the same, since Ray with that extra would otherwise take port 10001.
	if err != nil && strings.Contains(err.Error(), "ray[client]") {
		n.facts.Ports = maps.Clone(n.facts.Ports)
		delete(n.facts.Ports, portClient)
		return n.run(slices.DeleteFunc(flags, func(flag string) bool { return strings.HasPrefix(flag, clientFlag) }), abort)
	}
	return err
}

// run starts "ray start", and waits until it says that the node is up.
func (n *Node) run(flags []string, abort <-chan error) error {
	n.Record(n.facts)
	log, err := os.Create(n.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	command := []string{n.Program}
	if n.Launcher != nil {
		command = n.Launcher.rayCommand()
	}
	argv := slices.Concat(command, []string{"start", "--block", "--log-color=false", ipFlag + "=" + n.facts.IP}, flags, n.Args.forTask(n.Task))
	n.process, err = n.Family.Start(child.Helper{
		Path: n.Program, Argv: argv, Env: n.carry(n.Env.Without(addressVariable)),
		Files: []*os.File{nil, log, log}, Service: true, Cancel: n.Interrupted,
	})
	if err != nil {
		return err
	}
	return n.await(abort, func() (bool, error) {
		if n.process.Ended() {
			return false, n.exitReason()
		}
		output, _ := os.ReadFile(n.logPath())
		return bytes.Contains(output, []byte(readyMark)), nil
	})
}

// await polls until done returns true or an error, at most until the deadline of the cluster's start.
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

// exitReason says why "ray start" has ended. It quotes the line that names a dead process, or else the last one.
func (n *Node) exitReason() error {
	output, _ := os.ReadFile(n.logPath())
	// It ends without flushing its output, but names the dead process here too.
	exits, _ := filepath.Glob(filepath.Join(TempDir(n.facts.TempDir).forRay(), "session_2*/logs/ray_process_exit.log"))
	for _, path := range exits {
		more, _ := os.ReadFile(path)
		output = append(output, more...)
	}
	var reason string
	for line := range strings.Lines(string(output)) {
		_, message, logged := strings.Cut(line, " -- ")
		if !logged {
			message = line
		}
		message = strings.TrimSpace(message)
		if message != "" && !strings.Contains(reason, "[exit code") {
			reason = message
		}
	}
	return fmt.Errorf("ray start ended with %s: %s%s", child.Describe(n.process.Status), text.Clip(reason, 300), n.Launcher.hint(reason))
}

// Halt ends every process of the task.
func (n *Node) Halt() {
	if n.isHalted {
		return
	}
	n.isHalted = true
	if n.process != nil {
		time.Sleep(flushTime)
		n.process.Signal(syscall.SIGTERM)
		n.process.Wait(stopTimeout)
	}
	n.Family.KillWorkload()
}

// Stop halts the task, and removes the directory once the
// node's last task has left it. After a failure, Ray's logs go to runDir.
func (n *Node) Stop(runDir string, keepLogs bool) error {
	n.Halt()
	return n.release(runDir, keepLogs)
}

func (n *Node) release(runDir string, keepLogs bool) error {
	for _, held := range n.held {
		_ = held.Close()
	}
	return TempDir(n.facts.TempDir).Remove(runDir, keepLogs)
}
