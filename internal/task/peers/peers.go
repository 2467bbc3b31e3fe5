// Package peers lets the gpuwrap processes of one job find each other on a node:
// to ask for a trace window or a task's present state, to share a GPU's samples, and to take turns.
//
// They meet on abstract Unix sockets, which need no shared directory and vanish with
// their process. Anybody can bind or dial one, so both ends check the other's user.
package peers

import (
	"errors"
	"fmt"
	"net"
	"os"
	"syscall"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

var errOtherUser = errors.New("another user holds the job's socket")

// group is the processes that one user has in one job.
type group struct {
	// uid is as this process sees it, and nodeUID as the node does. A container may show the user as root.
	uid, nodeUID int
	jobID        string
}

func ownGroup(jobID string) group {
	return group{uid: os.Geteuid(), nodeUID: proc.User(), jobID: jobID}
}

// address is where a name of the group's is bound.
func (g group) address(name string) string {
	return fmt.Sprintf("@gpuwrap/%d/%s/%s", g.nodeUID, g.jobID, name)
}

// dial connects to a name, unless another user has bound it.
func (g group) dial(name string) (net.Conn, error) {
	connection, err := net.Dial("unix", g.address(name))
	if err != nil {
		return nil, err
	}
	if !g.includes(connection) {
		_ = connection.Close()
		return nil, errOtherUser
	}
	return connection, nil
}

// acceptAll hands over each connection of the group's user, until the listener is closed.
func (g group) acceptAll(listener net.Listener, handle func(net.Conn)) {
	for {
		connection, err := listener.Accept()
		if err != nil {
			return
		}
		if g.includes(connection) {
			handle(connection)
		} else {
			_ = connection.Close()
		}
	}
}

// includes reports whether the other end of a connection belongs to the group's user.
func (g group) includes(connection net.Conn) (same bool) {
	raw, err := connection.(*net.UnixConn).SyscallConn()
	if err != nil {
		return false
	}
	_ = raw.Control(func(fd uintptr) {
		peer, err := syscall.GetsockoptUcred(int(fd), syscall.SOL_SOCKET, syscall.SO_PEERCRED)
		same = err == nil && int(peer.Uid) == g.uid
	})
	return same
}
