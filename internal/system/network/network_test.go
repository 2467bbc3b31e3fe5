package network

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestEachByteIsCountedOnce(t *testing.T) {
	const port = "infiniband/mlx5_0/ports/1/counters/"
	for name, c := range map[string]struct {
		interfaces, files string
		// want is how many times 100 bytes are counted, when each count rises by 100.
		want int64
	}{
		"only loopback":      {"lo", "", 0},
		"a bond of two":      {"lo eth0 eth1 bond0 tun0", "net/eth0/device net/eth1/device net/bond0/lower_eth0", 2},
		"a container":        {"lo eth0 br0", "net/br0/lower_eth0", 1},
		"IP over InfiniBand": {"ib0", "net/ib0/device net/ib0/type " + port + "port_rcv_data " + port + "port_xmit_data", 4},
		"its port is hidden": {"ib0", "net/ib0/device net/ib0/type", 1},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			setCounts := func(count int) {
				table := "Inter-| Receive | Transmit\n"
				for name := range strings.FieldsSeq(c.interfaces) {
					table += fmt.Sprintf("%6s:%d 1 0 0 0 0 0 0 %[2]d 1 0\n", name, count)
				}
				WriteFile(t, filepath.Join(root, "proc/net/dev"), table)
				for file := range strings.FieldsSeq(c.files) {
					content := fmt.Sprintln(count)
					if filepath.Base(file) == "type" {
						content = infinibandType + "\n"
					}
					WriteFile(t, filepath.Join(root, "sys/class", file), content)
				}
			}
			setCounts(500)
			counter := NewCounter(root)
			setCounts(600)
			moved, known := counter.Moved()
			Equal(t, "known", known, c.want > 0)
			Equal(t, "moved", moved, Traffic{100 * c.want, 100 * c.want})
			setCounts(1)
			moved, _ = counter.Moved()
			Equal(t, "moved across a reset", moved, Traffic{})
		})
	}
}
