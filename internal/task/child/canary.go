package child

// #include "child.h"
import "C"

import (
	"errors"
	"os"
	"syscall"
	"time"
)

// A canary that is slower than this has been stopped, or is starved of CPU.
const canaryTimeout = time.Second

// canary is an idle child in the workload's process group. A signal that it
// has heard was sent to the whole group or tree, so the workload has it too.
type canary struct {
	socket *os.File
	// group is the workload's process group when the canary was started.
	group int
}

// Idle is gpuwrap's own program as a helper that runs no Go code. Given a socket as
// descriptor 3 it is a canary, and without one it ends at once.
func Idle() Helper {
	return Helper{Path: "/proc/self/exe", Argv: []string{C.GW_CANARY}}
}

// startCanary returns nil if it fails.
func (f *Family) startCanary(program Helper, group int) *canary {
	ours, theirs, err := SocketPair()
	if err != nil {
		return nil
	}
	defer theirs.Close()
	program.Files = []*os.File{3: theirs}
	program.group = group
	// Signals wait for this, so a hung exec is soon given up on.
	_, err = f.startWithin(program, canaryTimeout)
	if errors.Is(err, syscall.EPERM) {
		// The group is in another session, which no child of ours can join.
		program.group = 0
		_, err = f.startWithin(program, canaryTimeout)
	}
	if err != nil {
		_ = ours.Close()
		return nil
	}
	return &canary{socket: ours, group: group}
}

// heard asks whether the canary got the signal since it was last asked.
func (c *canary) heard(signal syscall.Signal) (bool, error) {
	_ = c.socket.SetDeadline(time.Now().Add(canaryTimeout))
	message := []byte{byte(signal)}
	if _, err := c.socket.Write(message); err != nil {
		return false, err
	}
	if _, err := c.socket.Read(message); err != nil {
		return false, err
	}
	return message[0] == 1, nil
}

func (c *canary) stop() { _ = c.socket.Close() }
