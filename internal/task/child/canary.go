package child

// #include "child.h"
import "C"

import (
	"os"
	"syscall"
	"time"
)

const canaryName = C.GW_CANARY

// A canary that is slower than this has been stopped, or is starved of CPU.
const canaryPatience = time.Second

// canary is an idle child in the workload's process group. A signal that it
// has heard was sent to the whole group or tree, so the workload has it too.
type canary struct {
	socket *os.File
	// group is the workload's process group when the canary was started.
	group int
}

func (f *Family) startCanary(group int) (*canary, error) {
	ours, theirs, err := SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	helper := Helper{Path: "/proc/self/exe", Argv: []string{canaryName}, Files: []*os.File{3: theirs}, group: group}
	if _, err = f.Start(helper); err != nil {
		// The group is in another session, which no child of ours can join.
		helper.group = 0
		_, err = f.Start(helper)
	}
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	return &canary{socket: ours, group: group}, nil
}

// heard asks whether the canary got the signal since it was last asked.
func (c *canary) heard(signal syscall.Signal) (bool, error) {
	_ = c.socket.SetDeadline(time.Now().Add(canaryPatience))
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
