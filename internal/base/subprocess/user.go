package subprocess

import (
	"fmt"
	"os"
	"os/user"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// GroupsOf lists the groups that a user would have after logging in.
func GroupsOf(account *user.User) (ids []uint32) {
	groups, _ := account.GroupIds()
	for _, group := range groups {
		if id, err := strconv.ParseUint(group, 10, 32); err == nil {
			ids = append(ids, uint32(id))
		}
	}
	return ids
}

// withholdInherited keeps what this process has inherited from the programs that the calling thread starts.
func withholdInherited() error {
	// Go marks only the descriptors that it opens itself.
	entries, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return fmt.Errorf("listing the open files: %w", err)
	}
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > syscall.Stderr {
			syscall.CloseOnExec(fd)
		}
	}
	// A session's keyring may hold Kerberos tickets. This fails where keyrings are switched off, as in most containers.
	_, _ = unix.KeyctlInt(unix.KEYCTL_JOIN_SESSION_KEYRING, 0, 0, 0, 0)
	return nil
}
