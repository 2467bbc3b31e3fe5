package epilog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Root never looks inside a spool's runs directory. It gives orders to a child that runs as the job's user.
const (
	measure = "measure"
	copyOut = "copy"
	dropRaw = "drop-raw"
	dropAll = "drop-all"
)

// Order is one such task.
type Order struct {
	Format   int          `json:"format"`
	Task     string       `json:"task"`
	Runs     string       `json:"runs"`
	Manifest job.Manifest `json:"manifest"`
	// Template places a run whose record is lost, and MaxFile is the largest file that is copied.
	Template string `json:"template"`
	MaxFile  int64  `json:"max_file"`
}

const (
	// copyDeadline ends a copy to storage that hangs. The spool then stays.
	copyDeadline = time.Hour
	// localDeadline is for the orders that touch only the node's own disk.
	localDeadline = 2 * time.Minute
)

// asUser returns the bytes that the spool holds afterwards.
func asUser(order Order) (int64, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	encoded, err := json.Marshal(order)
	if err != nil {
		return 0, err
	}
	credential, home := lookUp(order.Manifest)
	if credential == nil {
		return 0, fmt.Errorf("the group of user %d is unknown", order.Manifest.UID)
	}
	deadline := localDeadline
	if order.Task == copyOut {
		deadline = copyDeadline
	}
	ctx, cancel := context.WithTimeout(context.Background(), deadline)
	defer cancel()
	child := exec.CommandContext(ctx, self, "hook", DrainCommand)
	child.Dir, child.Env, child.WaitDelay = "/", []string{"HOME=" + home, "USER=" + order.Manifest.User}, time.Second
	var answer, complaint firstBytes
	child.Stdin, child.Stdout, child.Stderr = bytes.NewReader(encoded), &answer, &complaint
	// It must not outlive the claim on the spool.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if order.Manifest.UID != os.Geteuid() {
		child.SysProcAttr.Credential = credential
	}
	if err = child.Run(); ctx.Err() != nil {
		err = fmt.Errorf("no answer in %v", deadline)
	} else if said := strings.TrimSpace(strings.ReplaceAll(string(complaint), "gpuwrap: ", "")); err != nil && said != "" {
		err = errors.New(said)
	}
	size, _ := strconv.ParseUint(strings.TrimSpace(string(answer)), 10, 50)
	return int64(size), err
}

// lookUp adds what the user database knows. Some sites' nodes have none, and
// then the job's own ids must do.
func lookUp(manifest job.Manifest) (credential *syscall.Credential, home string) {
	gid := manifest.GID
	var groups []uint32
	if account, err := user.LookupId(strconv.Itoa(manifest.UID)); err == nil {
		home = account.HomeDir
		if primary, err := strconv.Atoi(account.Gid); err == nil && gid < 0 {
			gid = primary
		}
		names, _ := account.GroupIds()
		for _, name := range names {
			if id, err := strconv.ParseUint(name, 10, 32); err == nil {
				groups = append(groups, uint32(id))
			}
		}
	}
	if gid < 0 {
		return nil, ""
	}
	return &syscall.Credential{Uid: uint32(manifest.UID), Gid: uint32(gid), Groups: groups}, home
}

// firstBytes bounds what root keeps of a user's process's output.
type firstBytes []byte

func (b *firstBytes) Write(data []byte) (int, error) {
	const limit = 1000
	*b = append(*b, data[:min(len(data), limit-len(*b))]...)
	return len(data), nil
}
