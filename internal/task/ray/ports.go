package ray

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
)

// The ports lie below the kernel's ephemeral ones, which an outgoing connection
// could take before Ray binds them.
const (
	firstPort = 12000
	portCount = 8000
	// spareCount ports from firstPort on serve where the user has given Ray's workers the usual ones.
	spareCount = 32768 - firstPort
)

// The options for the ports of Ray's worker processes.
const (
	minWorkerFlag  = "--min-worker-port"
	maxWorkerFlag  = "--max-worker-port"
	workerListFlag = "--worker-port-list"
	// raysFirstWorkerPort is where Ray's own range starts.
	raysFirstWorkerPort = 10002
)

// The uses of a port, as they are recorded.
const (
	PortGCS               = "gcs"
	PortMetrics           = "metrics"
	portDashboard         = "dashboard"
	portDashboardMetrics  = "dashboard_metrics"
	portAutoscalerMetrics = "autoscaler_metrics"
	portClient            = "client"
	portAgentHTTP         = "agent_http"
	portAgentGRPC         = "agent_grpc"
	portRuntimeEnvAgent   = "runtime_env_agent"
)

const clientFlag = "--ray-client-server-port"

// portSetting is the flag or variable through which Ray is told of a port.
type portSetting struct {
	use, flag, variable string
	headOnly            bool
}

var portSettings = []portSetting{
	{use: PortGCS, flag: portFlag, headOnly: true},
	{use: portDashboard, flag: "--dashboard-port", headOnly: true},
	{use: portClient, flag: clientFlag, headOnly: true},
	{use: portDashboardMetrics, variable: "DASHBOARD_METRIC_PORT", headOnly: true},
	{use: portAutoscalerMetrics, variable: "AUTOSCALER_METRIC_PORT", headOnly: true},
	{use: PortMetrics, flag: "--metrics-export-port"},
	{use: portAgentHTTP, flag: "--dashboard-agent-listen-port"},
	{use: portAgentGRPC, flag: "--dashboard-agent-grpc-port"},
	{use: portRuntimeEnvAgent, flag: "--runtime-env-agent-port"},
}

// choosePorts finds a port for each use that the user has not given one. It returns the
// flags that tell Ray of them, and adds to n.Env those that Ray takes from variables.
func (n *Node) choosePorts() ([]string, error) {
	var flags []string
	ports := map[string]int{}
	for _, setting := range portSettings {
		if setting.headOnly && n.Task > 0 {
			continue
		}
		chosen, isChosen := n.usersPort(setting)
		// The other nodes must be told the head's port, so it cannot be left to the kernel.
		if isChosen && (setting.use != PortGCS || chosen != "0") {
			ports[setting.use], _ = strconv.Atoi(chosen) // Ray complains of a bad one
			if setting.use == PortGCS {
				flags = append(flags, portFlag+"="+chosen)
			}
			continue
		}
		port, claim, err := reservePort(n.isUsersPort)
		if err != nil {
			return nil, err
		}
		n.held = append(n.held, claim)
		ports[setting.use] = port
		if setting.flag != "" {
			flags = append(flags, fmt.Sprint(setting.flag, "=", port))
		} else {
			n.Env = n.Env.With(fmt.Sprint(setting.variable, "=", port))
		}
	}
	n.facts.Ports = ports
	// With no range, the kernel gives each worker a port. Ray ignores a maximum without a minimum.
	if _, hasMax := n.Args.value(maxWorkerFlag); !hasMax {
		flags = append(flags, minWorkerFlag+"=0", maxWorkerFlag+"=0")
	}
	return flags, nil
}

// usersPort returns the value that the user has given a setting, if any.
func (n *Node) usersPort(setting portSetting) (string, bool) {
	if setting.flag == "" {
		return n.Env.Lookup(setting.variable)
	}
	return n.Args.value(setting.flag)
}

// isUsersPort reports whether the user has given a port a use. Ray refuses to start if one has two.
func (n *Node) isUsersPort(port int) bool {
	number := func(flag string, otherwise int) int {
		text, _ := n.Args.value(flag)
		if value, err := strconv.Atoi(text); err == nil {
			return value
		}
		return otherwise
	}
	if port >= number(minWorkerFlag, raysFirstWorkerPort) && port <= number(maxWorkerFlag, 0) {
		return true
	}
	list, _ := n.Args.value(workerListFlag)
	named := strings.Split(list, ",")
	for _, setting := range append([]portSetting{{flag: "--node-manager-port"}, {flag: "--object-manager-port"}}, portSettings...) {
		chosen, _ := n.usersPort(setting)
		named = append(named, chosen)
	}
	return slices.Contains(named, strconv.Itoa(port))
}

// reservePort finds a free port. Until the claim is closed no other
// gpuwrap on the node picks the port, although Ray will not bind it for some seconds.
func reservePort(isTaken func(port int) bool) (int, io.Closer, error) {
	for _, count := range []int{portCount, spareCount} {
		for range 500 {
			port := firstPort + rand.IntN(count)
			if isTaken(port) {
				continue
			}
			if claim, err := claimPort(port); err == nil {
				return port, claim, nil
			}
		}
	}
	return 0, nil, fmt.Errorf("no port between %d and %d is both free and outside those that --ray-arg names", firstPort, firstPort+spareCount-1)
}

// claimPort binds an abstract socket named after the port. It fails if the port is claimed already, or in use.
func claimPort(port int) (io.Closer, error) {
	claim, err := net.ListenPacket("unixgram", fmt.Sprint("@gpuwrap/port/", port))
	if err != nil {
		return nil, err
	}
	probe, err := net.Listen("tcp", fmt.Sprint(":", port))
	if err != nil {
		_ = claim.Close()
		return nil, err
	}
	_ = probe.Close()
	return claim, nil
}
