package ray

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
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

// reservePort finds a free port. Until the claim is closed no other gpuwrap on
// the node picks it, although Ray will not bind it for some seconds.
func reservePort() (port int, claim io.Closer, err error) {
	for range 500 {
		port = firstPort + rand.IntN(portCount)
		if claim, err = net.ListenPacket("unixgram", fmt.Sprint("@gpuwrap/port/", port)); err != nil {
			continue
		}
		if probe, err := net.Listen("tcp", fmt.Sprint(":", port)); err == nil {
			_ = probe.Close()
			return port, claim, nil
		}
		_ = claim.Close()
	}
	return 0, nil, errors.New("no port is free")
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
