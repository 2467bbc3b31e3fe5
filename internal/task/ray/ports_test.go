package ray

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func nodeWithPorts(t *testing.T, options Options) (node *Node, flags []string) {
	t.Helper()
	node = NewNode(options)
	t.Cleanup(func() {
		for _, claim := range node.held {
			_ = claim.Close()
		}
	})
	flags, err := node.choosePorts()
	Must(t, err)
	return node, flags
}

func TestRayIsToldOfEachPortOfTheHead(t *testing.T) {
	node, flags := nodeWithPorts(t, Options{})
	taken := map[int]bool{}
	for _, setting := range portSettings {
		port := node.Facts().Ports[setting.use]
		Equal(t, setting.use+" is in the documented range", port >= 12000 && port <= 19999, true)
		Equal(t, setting.use+" shares its port", taken[port], false)
		taken[port] = true
		if setting.flag == "" {
			Equal(t, setting.variable, node.Env.Get(setting.variable), fmt.Sprint(port))
		} else {
			Equal(t, setting.flag+" is passed", slices.Contains(flags, fmt.Sprint(setting.flag, "=", port)), true)
		}
	}
}

func TestAWorkerTakesNoneOfTheHeadsPorts(t *testing.T) {
	node, _ := nodeWithPorts(t, Options{Task: 1})
	Equal(t, "the GCS's port", node.Facts().Ports[PortGCS], 0)
	Equal(t, "it has a port for metrics", node.Facts().Ports[PortMetrics] > 0, true)
}

func TestTheUsersPortsAreKept(t *testing.T) {
	node, flags := nodeWithPorts(t, Options{
		Args: []string{"--port=6379", "--dashboard-port", "8265"},
		Env:  environ.List{"DASHBOARD_METRIC_PORT=44227"},
	})
	ports := node.Facts().Ports
	Equal(t, "a flag with =", ports[PortGCS], 6379)
	Equal(t, "a flag in two words", ports[portDashboard], 8265)
	Equal(t, "a variable", ports[portDashboardMetrics], 44227)
	Equal(t, "times that --port is passed", strings.Count(strings.Join(append(flags, node.Args.forTask(0)...), " "), "--port="), 1)
}

func TestAReservedPortIsNotClaimedAgain(t *testing.T) {
	port, claim, err := reservePort(func(int) bool { return false })
	Must(t, err)
	defer claim.Close()
	_, err = claimPort(port)
	Fails(t, err, "in use")
}

func TestAPortInUseIsNotClaimed(t *testing.T) {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	defer server.Close()
	_, err = claimPort(server.Addr().(*net.TCPAddr).Port)
	Fails(t, err, "in use")
}
