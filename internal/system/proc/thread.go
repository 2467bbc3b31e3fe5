package proc

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// Thread reads one thread again and again. It belongs to one goroutine.
type Thread struct {
	stat, schedule repeatedFile
}

// Thread returns a reader of a thread. If it keeps its two files open, each read
// costs a third as much, and it must be closed.
func (fs FS) Thread(pid, tid int, keepOpen bool) *Thread {
	dir := fs.path(pid, "task/"+strconv.Itoa(tid))
	return &Thread{
		stat:     repeatedFile{path: dir + "/stat", keepOpen: keepOpen},
		schedule: repeatedFile{path: dir + "/schedstat", keepOpen: keepOpen},
	}
}

// Stat is that of the thread's process, with the thread's own id, name, state and times.
func (t *Thread) Stat() (Stat, error) {
	var buffer [1024]byte
	content, err := t.stat.read(buffer[:])
	if err != nil {
		return Stat{}, err
	}
	return parseStat(string(content))
}

// Turns is a text that changes whenever the thread has been on a CPU, or "" where the kernel does not say.
func (t *Thread) Turns() string {
	var buffer [80]byte
	content, err := t.schedule.read(buffer[:])
	if err != nil || strings.HasSuffix(string(content), " 0\n") {
		return ""
	}
	return string(content)
}

// Close closes the files that were kept open.
func (t *Thread) Close() {
	t.stat.close()
	t.schedule.close()
}

// ThreadName is "" once the thread has gone.
func (fs FS) ThreadName(pid, tid int) string {
	name, _ := ReadKernelFile(fs.path(pid, fmt.Sprintf("task/%d/comm", tid)))
	return strings.TrimSuffix(name, "\n")
}

// NewestID is the id that was last given to any process or thread, or 0 where that is unknown.
func (fs FS) NewestID() int {
	var buffer [128]byte
	file := repeatedFile{path: filepath.Join(string(fs), "loadavg")}
	content, _ := file.read(buffer[:])
	line := strings.TrimSpace(string(content))
	id, _ := strconv.Atoi(line[strings.LastIndexByte(line, ' ')+1:])
	return id
}

// repeatedFile is a file of the kernel's that one read returns whole.
type repeatedFile struct {
	path             string
	keepOpen, isOpen bool
	fd               int
}

func (f *repeatedFile) read(buffer []byte) ([]byte, error) {
	if !f.isOpen {
		fd, err := syscall.Open(f.path, syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
		if err != nil {
			return nil, err
		}
		f.fd = fd
		f.isOpen = true
	}
	count, err := syscall.Pread(f.fd, buffer, 0)
	if !f.keepOpen {
		f.close()
	}
	return buffer[:max(count, 0)], err
}

func (f *repeatedFile) close() {
	if f.isOpen {
		_ = syscall.Close(f.fd)
		f.isOpen = false
	}
}
