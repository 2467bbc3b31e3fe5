package ray

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"
)

// The ports lie below the kernel's ephemeral ones, which an outgoing connection
// could take before Ray binds them.
const (
	firstPort = 12000
	portCount = 8000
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
	{use: PortGCS, flag: "--port", headOnly: true},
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
		if chosen, isChosen := n.usersPort(setting); isChosen {
			ports[setting.use], _ = strconv.Atoi(chosen) // Ray complains of a bad one
			continue
		}
		port, claim, err := reservePort()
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
	// With no range, the kernel gives each worker a port.
	return append(flags, "--min-worker-port=0", "--max-worker-port=0"), nil
}

// usersPort returns the value that the user has given a setting, if any.
func (n *Node) usersPort(setting portSetting) (string, bool) {
	if setting.flag == "" {
		return n.Env.Lookup(setting.variable)
	}
	for i, arg := range n.Args {
		if value, found := strings.CutPrefix(arg, setting.flag+"="); found {
			return value, true
		}
		if arg == setting.flag && i+1 < len(n.Args) {
			return n.Args[i+1], true
		}
	}
	return "", false
}

// reservePort finds a free port. Until the claim is closed no other
// gpuwrap on the node picks the port, although Ray will not bind it for some seconds.
func reservePort() (int, io.Closer, error) {
	for range 500 {
		port := firstPort + rand.IntN(portCount)
		claim, err := claimPort(port)
		if err == nil {
			return port, claim, nil
		}
	}
	return 0, nil, fmt.Errorf("no port between %d and %d is free", firstPort, firstPort+portCount-1)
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

// ownIP is the address under which a cluster's other nodes reach this one. Ray
// would choose the one with a route to the internet.
func ownIP(self string, others []string) string {
	// "Connecting" over UDP sends nothing, and only looks up the route.
	for _, host := range append(others, self) {
		if route, err := net.Dial("udp", net.JoinHostPort(host, "9")); err == nil {
			_ = route.Close()
			return route.LocalAddr().(*net.UDPAddr).IP.String()
		}
	}
	return "127.0.0.1"
}
