package epilog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	// copyTimeout ends a copy to storage that hangs. The spool then stays.
	copyTimeout = time.Hour
	// localTimeout is for the orders that touch only the node's own disk.
	localTimeout = 2 * time.Minute
	// maxAnswer bounds what root keeps of the output of a user's process.
	maxAnswer = 1000
)

// orderRunner has an order carried out, and returns the bytes that the spool holds afterwards.
type orderRunner func(Order) (int64, error)

// asUser is the real orderRunner: it starts gpuwrap again, as the job's user.
func asUser(order Order) (int64, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	timeout := localTimeout
	if order.Task == copyOut {
		timeout = copyTimeout
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return sendOrder(ctx, self, order)
}

// sendOrder is the other end of ServeOrder. The child dies with the caller, so it cannot outlive the claim on the spool.
func sendOrder(ctx context.Context, program string, order Order) (int64, error) {
	encoded, err := json.Marshal(order)
	if err != nil {
		return 0, err
	}
	owner := lookUp(order.Manifest)
	stdout := subprocess.Buffer{Limit: maxAnswer}
	stderr := subprocess.Buffer{Limit: maxAnswer}
	child := subprocess.Command{
		Path:   program,
		Args:   []string{"hook", DrainCommand},
		Env:    []string{"HOME=" + owner.home, "USER=" + owner.name},
		Dir:    "/",
		Stdin:  bytes.NewReader(encoded),
		Stdout: &stdout,
		Stderr: &stderr,
	}
	if owner.uid != os.Geteuid() {
		if owner.gid < 0 {
			return 0, fmt.Errorf("the group of user %d is unknown", owner.uid)
		}
		child.User = &syscall.Credential{Uid: uint32(owner.uid), Gid: uint32(owner.gid), Groups: owner.groups}
	}

	err = child.Run(ctx)
	message := strings.TrimSpace(strings.ReplaceAll(stderr.String(), "gpuwrap: ", ""))
	if err != nil && message != "" && !errors.Is(err, subprocess.ErrNoAnswer) {
		err = errors.New(message)
	}
	// The user can forge the answer, so it is kept too small for a sum of them to overflow.
	size, _ := strconv.ParseUint(strings.TrimSpace(stdout.String()), 10, 50)
	return int64(size), err
}

// identity is whom a child runs as. gid is negative if unknown.
type identity struct {
	uid, gid   int
	groups     []uint32
	name, home string
}

// lookUp adds what the user database knows. Some sites' nodes have none, and
// then the job's own ids must do.
func lookUp(manifest job.Manifest) identity {
	found := identity{uid: manifest.UID, gid: manifest.GID, name: manifest.User}
	entry, err := user.LookupId(strconv.Itoa(manifest.UID))
	if err != nil {
		return found
	}
	found.name = cmp.Or(found.name, entry.Username)
	found.home = entry.HomeDir
	if primary, err := strconv.Atoi(entry.Gid); err == nil && found.gid < 0 {
		found.gid = primary
	}
	found.groups = subprocess.GroupsOf(entry)
	return found
}
