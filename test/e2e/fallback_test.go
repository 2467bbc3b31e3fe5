package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func TestEmptyUTF16SettingsStopNothing(t *testing.T) {
	u := newUser(t)
	WriteFile(t, u.path(".config/gpuwrap/gpuwrap.toml"), "\xff\xfe")
	p := u.gpuwrap("--quiet -- probe say ran exit 3").Exits(3)
	Equal(t, "stdout", p.Out.String(), "ran\n")
	Equal(t, "stderr", p.Err.String(), "")
}

func TestLowLimitsStopNoJob(t *testing.T) {
	onSimGPU(t, func(t *testing.T, u *user) {
		u = u.with("PROBE_CUDA=")
		for limit, want := range map[string]string{
			"-v 200000":  "running unwrapped: ulimit -v",
			"-v 1200000": "running unwrapped: ulimit -v",
			"-v 1600000": "gpuwrap: ",
			"-d 50000":   "running unwrapped: ulimit -d",
			"-n 12":      "running unwrapped: ulimit -n",
			"-u 100":     "ulimit -u is 100",
			"-f 0":       "gpuwrap: ",
			"-f 1000":    "running without a trace",
			"-f 50000":   "runs untraced",
		} {
			p := u.shell("ulimit " + limit + "; exec gpuwrap --quiet -- probe ranges 3 sleep 300 say ran exit 3").Exits(3)
			Equal(t, "output under ulimit "+limit, p.Out.String(), "ran\n")
			Contains(t, p.Err.String(), want)
		}
		Contains(t, u.shell("ulimit -v 200000; gpuwrap -- no-such-command").Exits(127).Err.String(), "no-such-command")
	})
}

func TestAUserWithFewThreadsStillRunsTheJob(t *testing.T) {
	Need(t, os.Geteuid() == 0, "root")
	// The limit does not bind root, so the job runs as a user who has no other process.
	// That user cannot enter the test's directories, and gets the program as an open descriptor.
	const stranger = "setpriv --reuid 61234 --regid 61234 --clear-groups"
	for _, threads := range []int{1, 4, 20} {
		script := fmt.Sprintf("exec 9<%s/bin/gpuwrap; %s prlimit --nproc=%d /proc/self/fd/9 -- /bin/echo ran", prefix, stranger, threads)
		p := newUser(t).shell(script).Exits(0)
		Equal(t, "output", p.Out.String(), "ran\n")
		Contains(t, p.Err.String(), "running unwrapped: ulimit -u")
	}
}

// The home is a FUSE mount whose server never answers, as with a dead NFS server.
func TestAHungHomeCostsOnlyGpuwrap(t *testing.T) {
	t.Parallel()
	Need(t, canUnshare(), "root")
	Want(t, len(Glob("/dev/fuse")) > 0, "/dev/fuse")
	// The probe must not start CUDA, as the driver library itself would look in the home.
	u := newGPUUser(t).with("PROBE_CUDA=")
	run := func(flags string) *Process {
		return u.shell(`mkdir -p hung; unshare --mount bash -c 'exec 3<>/dev/fuse
			mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hung hung
			HOME=$PWD/hung gpuwrap ` + flags + ` -- probe ranges 3 say ran exit 3 3<&-'`)
	}
	plain := run("")
	ray := run("--ray")
	Equal(t, "output", plain.Exits(3).Out.String(), "ran\n")
	Contains(t, plain.Err.String(), "running unwrapped: gpuwrap was not ready after 10s")
	Equal(t, "lines on stderr", strings.Count(plain.Err.String(), "\n"), 1)
	// Unwrapped, each task would run the driver, so nothing runs.
	Equal(t, "output under --ray", ray.Exits(125).Out.String(), "")
}

func TestAHungRawArchiveDoesNotHoldTheJob(t *testing.T) {
	t.Parallel()
	Need(t, canUnshare(), "root")
	Want(t, len(Glob("/dev/fuse")) > 0, "/dev/fuse")
	// The window never opens, so the wrapper has nothing to copy there, and only looks for it.
	p := newGPUUser(t).shell(`mkdir hung; unshare --mount bash -c 'exec 3<>/dev/fuse
		mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 hung hung
		GPUWRAP_RAW_ARCHIVE=$PWD/hung/{job} gpuwrap --delay=1h -- probe ranges 3 exit 3 3<&-'`)
	Contains(t, p.Exits(3).Err.String(), "files could not be read in 10s")
}
