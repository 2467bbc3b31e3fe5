package ray

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// greetingTimeout is how long whoever connects has to show the token.
const greetingTimeout = 10 * time.Second

// Head is task 0's view of the cluster.
type Head struct {
	*Node
	// Failed yields the first failure of any node.
	Failed chan error

	listener net.Listener
	mu       sync.Mutex
	links    map[int]*link
	joined   map[int]bool
	// broadcasts holds all that the workers have been sent, for one that connects later.
	broadcasts []message
}

// NewHead makes task 0's node the head.
func NewHead(node *Node) *Head {
	return &Head{Node: node, Failed: make(chan error, 1), links: map[int]*link{}, joined: map[int]bool{0: true}}
}

// Start returns once every node has joined.
func (h *Head) Start() error {
	if err := h.Args.check(); err != nil {
		return err
	}
	ip, err := h.chosenIP()
	if err != nil {
		return fmt.Errorf("%s: %w", h.name(0), err)
	}
	if ip == "" {
		ip = routedIP(h.Host, h.OtherHosts)
	}
	return h.startAt(ip)
}

func (h *Head) startAt(ip string) error {
	invited := invitation{Format: job.Format, Token: rand.Text() + rand.Text()}
	invited.TempDir, invited.UsersDir = h.chooseDirs()
	if len(h.Nodes) > 1 {
		if err := h.invite(invited, ip); err != nil {
			return fmt.Errorf("%s cannot invite the other nodes: %w", h.name(0), err)
		}
	}
	if err := h.start(invited, ip, nil); err != nil {
		return fmt.Errorf("%s: %w", h.name(0), err)
	}
	go func() {
		<-h.process.Done
		h.fail(0, h.exitReason())
	}()
	h.broadcast(message{Address: h.facts.Address})
	h.restartClock()
	err := h.await(h.Failed, func() (bool, error) { return h.missing() == "", nil })
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("%s did not join: %w", h.missing(), err)
	}
	if err == nil {
		h.withdrawInvitation()
	}
	return err
}

// invite listens for the workers, and leaves the invitation for them.
func (h *Head) invite(invited invitation, ip string) error {
	config := net.ListenConfig{KeepAliveConfig: keepAlive}
	listener, err := config.Listen(context.Background(), "tcp", net.JoinHostPort(ip, "0"))
	if err != nil {
		return err
	}
	h.listener = listener
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go h.serve(newLink(connection), invited.Token)
		}
	}()
	invited.Control = listener.Addr().String()
	if err := os.MkdirAll(filepath.Dir(h.Invitation), 0o700); err != nil {
		return err
	}
	return safefile.WriteJSON(h.Invitation, invited)
}

func (h *Head) withdrawInvitation() {
	if h.listener != nil {
		_ = h.listener.Close()
		_ = os.Remove(h.Invitation)
	}
}

// serve follows one worker until its link ends.
func (h *Head) serve(worker *link, token string) {
	defer worker.Close()
	task, admitted := h.admit(worker, token)
	if !admitted {
		return
	}
	for {
		report, err := worker.receive()
		if err != nil {
			break
		}
		if report.Failure != "" {
			h.fail(task, errors.New(report.Failure))
		}
		if report.Joined {
			h.mu.Lock()
			h.joined[task] = true
			h.mu.Unlock()
		}
	}
	h.mu.Lock()
	delete(h.links, task)
	h.mu.Unlock()
	h.fail(task, errors.New("its task was killed, or the node is down"))
}

// admit checks a worker's greeting, and sends it the broadcasts that it has missed.
func (h *Head) admit(worker *link, token string) (task int, admitted bool) {
	_ = worker.SetReadDeadline(time.Now().Add(greetingTimeout))
	greeting, err := worker.receive()
	hasToken := subtle.ConstantTimeCompare([]byte(greeting.Token), []byte(token)) == 1
	isWorker := greeting.Task >= 1 && greeting.Task < len(h.Nodes)
	if err != nil || !hasToken || !isWorker {
		return 0, false
	}
	_ = worker.SetReadDeadline(time.Time{})
	h.mu.Lock()
	defer h.mu.Unlock()
	h.links[greeting.Task] = worker
	for _, missed := range h.broadcasts {
		worker.send(missed)
	}
	return greeting.Task, true
}

// fail reports a node's failure, unless an earlier one is still unread.
func (h *Head) fail(task int, err error) {
	select {
	case h.Failed <- fmt.Errorf("%s: %w", h.name(task), err):
	default:
	}
}

func (h *Head) broadcast(m message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.broadcasts = append(h.broadcasts, m)
	for _, l := range h.links {
		l.send(m)
	}
}

// missing names the nodes that have not joined, or is "".
func (h *Head) missing() string {
	const maxNamed = 8
	h.mu.Lock()
	defer h.mu.Unlock()
	var names []string
	for task := range h.Nodes {
		if !h.joined[task] {
			names = append(names, h.name(task))
		}
	}
	if len(names) > maxNamed {
		names = append(names[:maxNamed], fmt.Sprint(len(names)-maxNamed, " more"))
	}
	return strings.Join(names, ", ")
}

// DriverEnv is the environment in which ray.init() joins this cluster.
func (h *Head) DriverEnv() environ.List {
	if own := h.Env.Get(addressVariable); own != "" && own != "auto" && own != h.facts.Address {
		h.Warn("%s was %s, but the driver joins the cluster that --ray has started; leave --ray out to join that one", addressVariable, own)
	}
	return h.carry(h.Env.With(addressVariable + "=" + h.facts.Address))
}

// chooseDirs places the cluster's directory. usersDir is "" unless Ray's own files are to go elsewhere.
func (h *Head) chooseDirs() (dir TempDir, usersDir string) {
	root := h.Env.Get("RAY_TMPDIR")
	if TempDir(root).isWellFormed() {
		root = "" // an outer gpuwrap's, and not the user's
	}
	dir = newTempDir(h.Env.Get("TMPDIR"))
	usersDir, _ = h.Args.value(tempDirFlag)
	switch {
	case usersDir != "" || root == "":
	case filepath.IsAbs(root) && canMakeIn(root):
		dir = TempDir(filepath.Join(root, filepath.Base(string(dir))))
	default:
		h.Warn("RAY_TMPDIR is not the absolute path of a directory that you can write; using %s", dir)
	}
	if usersDir != "" {
		h.Warn("Ray's logs and task events stay in %s, as you chose; gpuwrap neither archives nor removes them", usersDir)
	}
	return dir, usersDir
}

// canMakeIn takes a directory that need not exist yet.
func canMakeIn(dir string) bool {
	err := unix.Access(dir, unix.W_OK)
	if errors.Is(err, unix.ENOENT) {
		return canMakeIn(filepath.Dir(dir))
	}
	return err == nil
}

// Dismiss stops the workers, and waits a while for them: one that outlived the
// head would fill its log with errors.
func (h *Head) Dismiss(failure error, keepLogs bool) {
	m := message{Stop: true, KeepLogs: keepLogs}
	if failure != nil {
		m.Failure = failure.Error()
	}
	h.broadcast(m)
	// A worker that is only now starting should hear of it too.
	if h.missing() != "" {
		time.Sleep(10 * pollInterval)
	}
	h.withdrawInvitation()
	deadline := time.Now().Add(stopTimeout)
	for h.hasWorkers() && time.Now().Before(deadline) {
		time.Sleep(pollInterval / 4)
	}
}

func (h *Head) hasWorkers() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.links) > 0
}
