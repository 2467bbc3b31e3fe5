package proc

import (
	"os"
	"strconv"
	"strings"
	"sync"
)

// User is the caller's user id as the node knows it. A container may show it as another, such as root.
var User = sync.OnceValue(func() int { return Host.OuterID("uid_map", os.Geteuid()) })

// OuterID gives a user's or group's id outside the caller's user namespace, by its "uid_map" or "gid_map".
// That is only for a namespace of one id, as enroot and Apptainer make. A larger one is a machine of its own.
func (fs FS) OuterID(mapName string, id int) int {
	if outer, isMapped := fs.onlyMapping(mapName, id); isMapped {
		return outer
	}
	return id
}

// HasOwnUserNamespace reports whether the caller is in a namespace of one user.
func (fs FS) HasOwnUserNamespace() bool {
	_, isMapped := fs.onlyMapping("uid_map", os.Geteuid())
	return isMapped
}

func (fs FS) onlyMapping(mapName string, id int) (outer int, isMapped bool) {
	content, _ := ReadKernelFile(fs.path(os.Getpid(), mapName))
	fields := strings.Fields(content)
	if len(fields) != 3 || fields[0] != strconv.Itoa(id) || fields[2] != "1" {
		return 0, false
	}
	outer, err := strconv.Atoi(fields[1])
	return outer, err == nil
}
