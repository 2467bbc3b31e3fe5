package epilog

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/job"
	"github.com/gpuwrap/gpuwrap/internal/spool"
)

// The subcommands of "gpuwrap hook" under which the Epilog's children run.
const (
	ArchiveCommand = "archive"
	DrainCommand   = "drain"
)

// drainDeadline ends a copy to storage that hangs. The spool then stays.
const drainDeadline = time.Hour

// detachArchiver leaves the slow part to a process that does not hold the node:
// slurmd waits for the hook's output to close, then kills its process group.
func detachArchiver(configFile string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	archiver := exec.Command(self, "hook", ArchiveCommand, "--config", configFile)
	archiver.Env = []string{}
	archiver.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := archiver.Start(); err != nil {
		return err
	}
	return archiver.Process.Release()
}

// Archive empties the spool of every job that has ended, each through a child
// that runs as the job's user. That includes spools whose first try failed.
func Archive(settings config.Config, warn func(error)) {
	spools, err := spool.List(settings.SpoolDir)
	if err != nil {
		warn(err)
	}
	// One user's hung home must not hold up another's job.
	var drains sync.WaitGroup
	for _, s := range spools {
		manifest, err := s.Manifest()
		if err != nil || manifest.EndedAt.IsZero() {
			continue
		}
		claim, err := s.Claim()
		if err != nil {
			continue
		}
		drains.Go(func() {
			defer claim.Close()
			err := drainAsUser(s, manifest, settings.Archive)
			if err == nil {
				err = s.RemoveIfEmpty()
			}
			if err != nil {
				warn(fmt.Errorf("job %s: %s stays for a later try: %w", manifest.Job, s, err))
			}
		})
	}
	drains.Wait()
}

func drainAsUser(s spool.Spool, manifest job.Manifest, template string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	encoded, err := json.Marshal(manifest)
	if err != nil {
		return err
	}
	credential, home := lookUp(manifest)
	if credential == nil {
		return fmt.Errorf("the group of user %d is unknown", manifest.UID)
	}
	ctx, cancel := context.WithTimeout(context.Background(), drainDeadline)
	defer cancel()
	drain := exec.CommandContext(ctx, self, "hook", DrainCommand, s.Runs(), template)
	drain.Dir = "/"
	drain.Env = []string{"HOME=" + home, "USER=" + manifest.User}
	drain.Stdin = bytes.NewReader(encoded)
	var complaint firstBytes
	drain.Stderr = &complaint
	drain.WaitDelay = time.Second
	if manifest.UID != os.Geteuid() {
		drain.SysProcAttr = &syscall.SysProcAttr{Credential: credential}
	}
	if err := drain.Run(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(complaint)))
	}
	return nil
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
