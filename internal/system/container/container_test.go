package container

import (
	"fmt"
	"os"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// The node lists its root after other mounts, as one with an initramfs does.
const node = `20 25 0:5 / /dev rw - devtmpfs udev rw
21 20 0:20 / /dev/shm rw - tmpfs tmpfs rw
25 1 8:1 / / rw - ext4 /dev/sda1 rw
30 25 0:40 / /nfs-home rw - nfs4 server:/home rw
31 25 0:41 /projects /nfs-scratch rw - lustre fs rw
32 25 0:41 /projects/a /very/long/way/round rw - lustre fs rw
33 25 0:42 / /covered rw - nfs4 server:/old rw
34 33 0:43 / /covered rw - nfs4 server:/new rw
`

const enroot = `539 400 8:1 /raid/enroot/pyxis_3.0 / rw - ext4 /dev/sda1 rw
540 539 0:105 / /own-tmp rw - tmpfs tmpfs rw
541 539 0:40 /ann /remapped-root rw - nfs4 server:/home rw
542 539 0:41 /projects/a/my\040data /out rw - lustre fs rw
543 539 0:41 /projects /nfs-scratch rw - lustre fs rw
544 539 8:1 /raid/enroot/pyxis_3.0/volume /volume rw - ext4 /dev/sda1 rw
545 539 8:1 /raid/ann /local-disk rw - ext4 /dev/sda1 rw
546 539 0:42 / /old rw - nfs4 server:/old rw
`

const nodePID = 1 << 30

func machine(t *testing.T, own string, hasUserNamespace bool) proc.FS {
	uidMap := "0 0 4294967295\n"
	if hasUserNamespace {
		uidMap = fmt.Sprintln(os.Geteuid(), 7001, 1)
	}
	self := fmt.Sprint(os.Getpid())
	return proc.FS(Tree(t, map[string]string{self + "/mountinfo": own, self + "/uid_map": uidMap, fmt.Sprint(nodePID, "/mountinfo"): node}))
}

func TestPathsAreFollowedOutOfTheContainer(t *testing.T) {
	view, isInside := Find(machine(t, enroot, true), nodePID)
	Equal(t, "inside", isInside, true)
	for path, want := range map[string]string{
		"/remapped-root/gpuwrap/7": fmt.Sprint("/nfs-home/ann/gpuwrap/7", OnNode),
		"/out/run":                 fmt.Sprint("/nfs-scratch/a/my data/run", OnNode),
		"/nfs-scratch/a":           fmt.Sprint("/nfs-scratch/a", OnNode),
		"/local-disk/x":            fmt.Sprint("/raid/ann/x", OnNode),
		"/nfs-home/ann/gpuwrap":    fmt.Sprint(Lost),
		"/outer":                   fmt.Sprint(Lost),
		"/own-tmp/x":               fmt.Sprint(Lost),
		"/volume/x":                fmt.Sprint(Lost),
		"/old/x":                   fmt.Sprint(Elsewhere),
	} {
		onNode, fate := view.Locate(path)
		Equal(t, path, fmt.Sprint(onNode, fate), want)
	}
}

func TestOnlyAnotherRootMakesAContainer(t *testing.T) {
	for _, c := range []struct {
		name, own        string
		hasUserNamespace bool
		nodePID          int
		want             bool
	}{
		{"a plain task", node, false, nodePID, false},
		{"a private /tmp", node + "40 25 8:1 /ns/7/.7/_tmp /tmp rw - ext4 /dev/sda1 rw\n", false, nodePID, false},
		{"a user namespace alone", node, true, nodePID, false},
		{"root's container", enroot, false, nodePID, true},
		{"enroot, where other users' processes are hidden", enroot, true, 0, true},
		{"a node that is itself a container", enroot, false, 0, false},
	} {
		_, isInside := Find(machine(t, c.own, c.hasUserNamespace), c.nodePID)
		Equal(t, c.name, isInside, c.want)
	}
}

func TestTheUserIsKnownBehindARemappedRoot(t *testing.T) {
	Equal(t, "remapped", machine(t, node, true).OuterID("uid_map", os.Geteuid()), 7001)
	Equal(t, "on the node", machine(t, node, false).OuterID("uid_map", os.Geteuid()), os.Geteuid())
}
