package child

// #include "child.h"
import "C"

import (
	"os"
	"syscall"
)

// Witness is a tiny helper that speaks for the wrapper if the OOM killer takes that. It takes the
// largest process, and where the memory is in /dev/shm, the largest may well be the wrapper.
type Witness struct {
	process *Process
	socket  *os.File
}

// StartWitness starts one. If the wrapper dies just as the count in the cgroup's killsFile
// rises, the witness writes message to output, and creates an empty file at each of marks.
func (f *Family) StartWitness(killsFile, message string, output *os.File, marks ...string) (*Witness, error) {
	kills, err := os.Open(killsFile)
	if err != nil {
		return nil, err
	}
	defer kills.Close()
	ours, theirs, err := SocketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	program := Idle()
	program.Argv = append([]string{C.GW_WITNESS, message}, marks...)
	program.Files = []*os.File{kills, nil, output, theirs}
	process, err := f.startWithin(program, canaryTimeout)
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	return &Witness{process: process, socket: ours}, nil
}

// Dismiss ends the witness without a word.
func (w *Witness) Dismiss() {
	w.process.Signal(syscall.SIGKILL)
	_ = w.socket.Close()
}
