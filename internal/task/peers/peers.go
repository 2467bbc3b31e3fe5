// Package peers lets the gpuwrap processes of one job find each other on a node.
//
// Each wrapper listens on an abstract Unix socket while its workload lives. Such
// a socket needs no shared directory, and vanishes with its process. Anybody can
// bind or dial one, so both ends check the other's user.
package peers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Request asks a wrapper for one more window.
type Request struct {
	Duration time.Duration `json:"duration_ns"`
}

// Reply is sent once the window is saved, or cannot be had.
type Reply struct {
	Task   string `json:"task"`
	Window int    `json:"window"`
	Error  string `json:"error,omitempty"`
}

var errOtherUser = errors.New("another user holds the job's socket")

func prefix(jobID string) string { return fmt.Sprintf("@gpuwrap/%d/%s/", os.Geteuid(), jobID) }

// Serve marks the caller's workload as live and answers requests, until the
// result is closed. ids are the names that the job goes by.
func Serve(ids []string, answer func(Request) Reply) (stop func()) {
	var listeners []net.Listener
	for _, id := range slices.Compact(ids) {
		// Without the socket the workload merely cannot be asked for a window.
		listener, err := net.Listen("unix", prefix(id)+strconv.Itoa(os.Getpid()))
		if err != nil {
			continue
		}
		listeners = append(listeners, listener)
		go func() {
			for {
				connection, err := listener.Accept()
				if err != nil {
					return
				}
				go respond(connection, answer)
			}
		}()
	}
	return func() {
		for _, listener := range listeners {
			_ = listener.Close()
		}
	}
}

func respond(connection net.Conn, answer func(Request) Reply) {
	defer connection.Close()
	_ = connection.SetReadDeadline(time.Now().Add(5 * time.Second))
	var request Request
	if sameUser(connection) && json.NewDecoder(io.LimitReader(connection, 4096)).Decode(&request) == nil {
		_ = json.NewEncoder(connection).Encode(answer(request))
	}
}

func sameUser(connection net.Conn) (same bool) {
	raw, err := connection.(*net.UnixConn).SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
		same = err == nil && int(peer.Uid) == os.Geteuid()
	})
	return same
}

// Live returns the process ids of the job's wrappers whose workloads still run here.
func Live(jobID string) []int {
	sockets, _ := os.ReadFile("/proc/net/unix")
	var pids []int
	for line := range strings.Lines(string(sockets)) {
		_, name, found := strings.Cut(line, " "+prefix(jobID))
		if pid, err := strconv.Atoi(strings.TrimSpace(name)); found && err == nil {
			pids = append(pids, pid)
		}
	}
	slices.Sort(pids)
	return slices.Compact(pids)
}

// Ask sends a request to one of the Live wrappers.
func Ask(jobID string, pid int, request Request) (Reply, error) {
	var reply Reply
	connection, err := net.Dial("unix", prefix(jobID)+strconv.Itoa(pid))
	if err != nil {
		return reply, err
	}
	defer connection.Close()
	if !sameUser(connection) {
		return reply, errOtherUser
	}
	if err := json.NewEncoder(connection).Encode(request); err != nil {
		return reply, err
	}
	if err := json.NewDecoder(connection).Decode(&reply); err != nil {
		return reply, fmt.Errorf("the task ended before it answered: %w", err)
	}
	return reply, nil
}

// TakeTurn waits until no other process of the job holds the turn on this node.
// The turn lasts until the result is closed.
func TakeTurn(ctx context.Context, jobID string) (io.Closer, error) {
	for {
		turn, err := net.ListenPacket("unixgram", prefix(jobID)+"turn")
		if !errors.Is(err, syscall.EADDRINUSE) {
			return turn, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
}
