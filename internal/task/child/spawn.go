package child

/*
#include <stdlib.h>
#include "child.h"
*/
import "C"

import (
	"os"
	"sync/atomic"
	"syscall"
	"unsafe"
)

// StartWorkload runs a program with the descriptors, signal dispositions, signal
// mask and limits that the wrapper was given.
//
// The kernel kills the workload when the thread that started it ends. Go ends a thread
// only if its goroutine has locked it, so the caller must not have done so.
func (f *Family) StartWorkload(path string, argv, env []string) (*Process, error) {
	s := f.newSpawning(C.struct_gw_spawn{workload: 1})
	if err := s.run(path, argv, env); err != nil {
		return nil, err
	}
	return s.process, nil
}

// spawning is a child on its way from fork to exec.
//
// Its exec can hang on a dead file system, and vfork returns only after it. So the
// Family's lock is not held meanwhile, and the child tells its id through spec.
type spawning struct {
	// spec is allocated apart, as C may be given no memory that holds Go pointers.
	spec    *C.struct_gw_spawn
	process *Process
}

// newSpawning announces a child to the Family. A call of run must follow.
func (f *Family) newSpawning(spec C.struct_gw_spawn) *spawning {
	isHelper := spec.workload == 0 && spec.service == 0
	s := &spawning{spec: &spec, process: f.newProcess(isHelper)}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.forking = append(f.forking, s)
	return s
}

// run returns once the exec has succeeded or failed. The Family reaps the child in either case.
func (s *spawning) run(path string, argv, env []string) error {
	// The first slot holds the path, and doubles as the spare slot before argv.
	arguments, freeArguments := cStrings(append([]string{path}, argv...))
	defer freeArguments()
	variables, freeVariables := cStrings(env)
	defer freeVariables()
	s.spec.path = arguments[0]
	s.spec.argv = &arguments[1]
	s.spec.envp = &variables[0]

	failure := syscall.Errno(C.gw_spawn(s.spec))
	s.awaitID()
	if failure != 0 {
		return &os.PathError{Op: "exec", Path: path, Err: failure}
	}
	return nil
}

// awaitID returns once the fork is over, and the Family knows the child if there is one.
func (s *spawning) awaitID() {
	s.process.family.lockComplete()
	s.process.family.mu.Unlock()
}

// register enters the child in the Family, whose lock is held. It reports false while
// the fork is not over.
func (s *spawning) register() bool {
	pid := int(atomic.LoadInt32((*int32)(unsafe.Pointer(&s.spec.pid))))
	if pid <= 0 {
		return pid == C.GW_FORK_FAILED
	}
	family := s.process.family
	s.process.PID = pid
	family.known[pid] = s.process
	select {
	case family.forked <- struct{}{}:
	default:
	}
	return true
}

// cStrings copies words into one NULL-terminated C array.
func cStrings(words []string) (array []*C.char, free func()) {
	tableSize := (len(words) + 1) * int(unsafe.Sizeof(uintptr(0)))
	size := tableSize
	for _, word := range words {
		size += len(word) + 1
	}
	block := C.malloc(C.size_t(size))
	bytes := unsafe.Slice((*byte)(block), size)
	clear(bytes)
	array = unsafe.Slice((**C.char)(block), len(words)+1)
	offset := tableSize
	for i, word := range words {
		array[i] = (*C.char)(unsafe.Add(block, offset))
		offset += copy(bytes[offset:], word) + 1
	}
	return array, func() { C.free(block) }
}
