package proc

import (
	"strconv"
	"strings"
)

// IO counts the bytes that a process has moved, with those of the children that it has waited for.
type IO struct {
	// Read and Written went through read, write and their like, to any file or pipe. recv and send do not count.
	Read, Written int64
	// DiskRead and DiskWritten came from storage, or are bound for it.
	DiskRead, DiskWritten int64
}

// IO reads a process's counts.
func (fs FS) IO(pid int) (IO, error) {
	content, err := ReadKernelFile(fs.path(pid, "io"))
	var io IO
	for line := range strings.Lines(content) {
		name, value, _ := strings.Cut(line, ":")
		count, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
		switch name {
		case "rchar":
			io.Read = count
		case "wchar":
			io.Written = count
		case "read_bytes":
			io.DiskRead = count
		case "write_bytes":
			io.DiskWritten = count
		}
	}
	return io, err
}
