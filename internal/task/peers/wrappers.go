package peers

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// An asker sends its short request at once.
	requestTimeout = 5 * time.Second
	maxRequestSize = 4096
)

// Request asks a wrapper for one more window.
type Request struct {
	Duration time.Duration `json:"duration_ns"`
}

// Reply is sent once the window is saved, or cannot be had.
type Reply struct {
	// Task says who answers, as in "step 0, task 1 on n1".
	Task   string `json:"task"`
	Window int    `json:"window"`
	// Error says why no window was saved.
	Error string `json:"error,omitempty"`
}

// Serve marks the caller's workload as live and answers requests, until stop
// is called. jobIDs are the names that the job goes by.
func Serve(jobIDs []string, answer func(Request) Reply) (stop func()) {
	return listenAs(jobIDs, strconv.Itoa(os.Getpid()), func(connection net.Conn) { go respond(connection, answer) })
}

// listenAs binds a name under each of the job's ids, and hands over its connections until stop is called.
func listenAs(jobIDs []string, name string, handle func(net.Conn)) (stop func()) {
	var listeners []net.Listener
	for _, id := range slices.Compact(jobIDs) {
		g := ownGroup(id)
		listener, err := net.Listen("unix", g.address(name))
		if err != nil {
			continue // the workload merely cannot be asked
		}
		listeners = append(listeners, listener)
		go g.acceptAll(listener, handle)
	}
	return func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
	}
}

func respond(connection net.Conn, answer func(Request) Reply) {
	defer connection.Close()
	_ = connection.SetReadDeadline(time.Now().Add(requestTimeout))
	var request Request
	if err := json.NewDecoder(io.LimitReader(connection, maxRequestSize)).Decode(&request); err != nil {
		return
	}
	_ = json.NewEncoder(connection).Encode(answer(request))
}

// Live returns the process ids of the job's wrappers whose workloads still run here.
func Live(jobID string) []int { return ownGroup(jobID).live() }

func (g group) live() []int {
	// Only a connection tells whose a socket is.
	return slices.DeleteFunc(g.listed(), func(pid int) bool {
		connection, err := g.dial(strconv.Itoa(pid))
		if err == nil {
			_ = connection.Close()
		}
		return err != nil
	})
}

// listed returns the process ids in the names of the group's sockets, whoever bound them.
func (g group) listed() []int { return g.listedAs("") }

// listedAs is listed for the names that have kind before the process id.
func (g group) listedAs(kind string) []int {
	sockets, _ := os.ReadFile("/proc/net/unix")
	prefix := " " + g.address(kind)
	var pids []int
	for line := range strings.Lines(string(sockets)) {
		_, name, _ := strings.Cut(line, prefix)
		if pid, err := strconv.Atoi(strings.TrimSpace(name)); err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

// ask sends a request to one of the live wrappers, and waits for its reply.
func (g group) ask(pid int, request Request) (Reply, error) {
	connection, err := g.dial(strconv.Itoa(pid))
	if err != nil {
		return Reply{}, err
	}
	defer connection.Close()
	if err := json.NewEncoder(connection).Encode(request); err != nil {
		return Reply{}, err
	}
	var reply Reply
	if err := json.NewDecoder(connection).Decode(&reply); err != nil {
		return Reply{}, fmt.Errorf("the task ended before it answered: %w", err)
	}
	return reply, nil
}
