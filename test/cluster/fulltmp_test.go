package cluster

import (
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func TestAFullTmpIsNotBlamedOnTheSpool(t *testing.T) {
	u := logIn(t)
	root := u.as("root").on("n1")
	root.run("mount -t tmpfs -o size=4k,mode=1777 tmpfs /tmp && head -c 4096 /dev/zero >/tmp/fill")
	defer root.run("umount --lazy /tmp")
	b := u.sbatch("-w n1 --gres=gpu:1", "srun gpuwrap -- true")
	Equal(t, "the trace", Verdicts(b.finish()), "missing:disk-full")
	Contains(t, b.output(), "in /tmp, whatever TMPDIR says: no space left on device")
	Equal(t, "mentions of the spool", strings.Count(b.output(), "/var/spool"), 0)
}
