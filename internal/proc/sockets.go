package proc

import (
	"os"
	"strconv"
	"strings"
)

// ListeningPort returns a TCP port on which the process listens for IPv4, or 0.
func (fs FS) ListeningPort(pid int) int {
	own := map[string]bool{}
	for _, fd := range fs.Descriptors(pid) {
		target, _ := os.Readlink(fs.path(pid, "fd/"+strconv.Itoa(fd)))
		own[target] = true
	}
	table, _ := os.ReadFile(fs.path(pid, "net/tcp"))
	for line := range strings.Lines(string(table)) {
		const address, state, inode, listening = 1, 3, 9, "0A"
		fields := strings.Fields(line)
		if len(fields) <= inode || fields[state] != listening || !own["socket:["+fields[inode]+"]"] {
			continue
		}
		_, hex, _ := strings.Cut(fields[address], ":")
		port, _ := strconv.ParseUint(hex, 16, 16)
		return int(port)
	}
	return 0
}
