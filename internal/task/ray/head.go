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

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Head is task 0's view of the cluster.
type Head struct {
	*Node
	// Failed yields the first failure of any node.
	Failed chan error

	listener net.Listener
	mu       sync.Mutex
	links    map[int]*link
	joined   map[int]bool
	// news is what each worker has been told, and a latecomer still must be.
	news []message
}

// NewHead makes task 0's node the head.
func NewHead(node *Node) *Head {
	return &Head{Node: node, Failed: make(chan error, 1), links: map[int]*link{}, joined: map[int]bool{0: true}}
}

// Start returns once every node has joined.
func (h *Head) Start() error {
	ip := ownIP(h.Host, h.OtherHosts)
	invited := invitation{Format: job.Format, Token: rand.Text() + rand.Text(), TempDir: newTempDir(h.Env.Get("TMPDIR"))}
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
		h.fail(0, h.death())
	}()
	h.tell(message{Address: h.facts.Address})
	h.restartClock()
	err := h.await(h.Failed, func() (bool, error) { return h.missing() == "", nil })
	if errors.Is(err, errTimeout) {
		return fmt.Errorf("%s did not join: %w", h.missing(), err)
	} else if err == nil {
		h.withdraw()
	}
	return err
}

func (h *Head) invite(invited invitation, ip string) (err error) {
	config := net.ListenConfig{KeepAliveConfig: keepAlive}
	if h.listener, err = config.Listen(context.Background(), "tcp", net.JoinHostPort(ip, "0")); err != nil {
		return err
	}
	go func() {
		for {
			connection, err := h.listener.Accept()
			if err != nil {
				return
			}
			go h.serve(newLink(connection), invited.Token)
		}
	}()
	invited.Control = h.listener.Addr().String()
	if err := os.MkdirAll(filepath.Dir(h.Invitation), 0o700); err != nil {
		return err
	}
	return safefile.WriteJSON(h.Invitation, invited)
}

func (h *Head) withdraw() {
	if h.listener != nil {
		_ = h.listener.Close()
		_ = os.Remove(h.Invitation)
	}
}

func (h *Head) serve(l *link, token string) {
	defer l.Close()
	_ = l.SetReadDeadline(time.Now().Add(stopPatience))
	greeting, err := l.receive()
	task := greeting.Task
	if err != nil || subtle.ConstantTimeCompare([]byte(greeting.Token), []byte(token)) != 1 || task < 1 || task >= len(h.Nodes) {
		return
	}
	_ = l.SetReadDeadline(time.Time{})
	h.mu.Lock()
	h.links[task] = l
	for _, m := range h.news {
		l.send(m)
	}
	h.mu.Unlock()
	for err == nil {
		var m message
		if m, err = l.receive(); err != nil {
			err = errors.New("its task was killed, or the node is down")
		} else if m.Failure != "" {
			h.fail(task, errors.New(m.Failure))
		}
		h.mu.Lock()
		if h.joined[task] = h.joined[task] || m.Joined; err != nil {
			delete(h.links, task)
		}
		h.mu.Unlock()
	}
	h.fail(task, err)
}

func (h *Head) fail(task int, err error) {
	select {
	case h.Failed <- fmt.Errorf("%s: %w", h.name(task), err):
	default:
	}
}

func (h *Head) tell(m message) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.news = append(h.news, m)
	for _, l := range h.links {
		l.send(m)
	}
}

func (h *Head) missing() string {
	const named = 8
	h.mu.Lock()
	defer h.mu.Unlock()
	var names []string
	for task := range h.Nodes {
		if !h.joined[task] {
			names = append(names, h.name(task))
		}
	}
	if len(names) > named {
		names = append(names[:named], fmt.Sprint(len(names)-named, " more"))
	}
	return strings.Join(names, ", ")
}

// DriverEnv leads ray.init() to this cluster.
func (h *Head) DriverEnv() environ.List { return h.Env.With("RAY_ADDRESS=" + h.facts.Address) }

// Dismiss stops the workers, and waits a while for them: one that outlived the
// head would fill its log with errors.
func (h *Head) Dismiss(failure error, keepLogs bool) {
	m := message{Stop: true, KeepLogs: keepLogs}
	if failure != nil {
		m.Failure = failure.Error()
	}
	h.tell(m)
	// A worker that is only now starting should hear of it too.
	if h.missing() != "" {
		time.Sleep(10 * pollInterval)
	}
	h.withdraw()
	for deadline := time.Now().Add(stopPatience); time.Now().Before(deadline); time.Sleep(pollInterval / 4) {
		h.mu.Lock()
		left := len(h.links)
		h.mu.Unlock()
		if left == 0 {
			return
		}
	}
}
