// Package network counts the bytes that a node receives and sends. Linux keeps no such count for a process.
package network

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// infinibandType is the link type of IP over InfiniBand.
const infinibandType = "32"

// Traffic is a number of bytes in each direction.
type Traffic struct{ Received, Sent int64 }

// Counter follows the interfaces of the caller's network namespace, and the node's RDMA ports.
type Counter struct {
	root       string
	interfaces []string
	ports      []port
	// last holds each interface's and port's latest count.
	last map[string]Traffic
}

// port is where an RDMA port keeps its counts, and how many bytes they are in units of.
type port struct {
	received, sent string
	unit           int64
}

// NewCounter chooses what to count, so that each byte is counted once, and starts from now. root is "/" except in tests.
func NewCounter(root string) *Counter {
	c := &Counter{root: root, ports: findPorts(root)}
	var cards, virtual []string
	for name := range c.readInterfaces() {
		dir := filepath.Join(root, "sys/class/net", name)
		linkType, _ := proc.ReadKernelFile(filepath.Join(dir, "type"))
		isInPorts := len(c.ports) > 0 && strings.TrimSpace(linkType) == infinibandType
		switch {
		case name == "lo" || isInPorts || isStacked(dir):
		case exists(filepath.Join(dir, "device")):
			cards = append(cards, name)
		default:
			virtual = append(virtual, name)
		}
	}
	// What passes a tunnel or a container's link also passes a card. Inside a container there is no card.
	c.interfaces = cards
	if len(cards) == 0 {
		c.interfaces = virtual
	}
	c.last = c.read()
	return c
}

// isStacked reports whether an interface passes its traffic to others, as a bond, a bridge or a VLAN does.
func isStacked(dir string) bool {
	entries, _ := os.ReadDir(dir)
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool { return strings.HasPrefix(entry.Name(), "lower_") })
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// findPorts covers InfiniBand and RoCE, which count in words of four bytes, and Amazon's EFA.
func findPorts(root string) (ports []port) {
	dirs, _ := filepath.Glob(filepath.Join(root, "sys/class/infiniband/*/ports/*"))
	for _, dir := range dirs {
		for _, candidate := range []port{
			{dir + "/counters/port_rcv_data", dir + "/counters/port_xmit_data", 4},
			{dir + "/hw_counters/rx_bytes", dir + "/hw_counters/tx_bytes", 1},
		} {
			if _, known := candidate.read(); known {
				ports = append(ports, candidate)
				break
			}
		}
	}
	return ports
}

func (p port) read() (traffic Traffic, known bool) {
	count := func(path string) (int64, bool) {
		content, _ := proc.ReadKernelFile(path)
		return proc.Field(content, "")
	}
	received, receivedIsKnown := count(p.received)
	sent, sentIsKnown := count(p.sent)
	return Traffic{received * p.unit, sent * p.unit}, receivedIsKnown && sentIsKnown
}

// readInterfaces reads lines such as "eth0: 1500 10 0 0 0 0 0 0 900 7 0 0 0 0 0 0".
func (c *Counter) readInterfaces() map[string]Traffic {
	const sentColumn = 8
	counts := map[string]Traffic{}
	table, _ := proc.ReadKernelFile(filepath.Join(c.root, "proc/net/dev"))
	for line := range strings.Lines(table) {
		name, rest, _ := strings.Cut(line, ":")
		columns := strings.Fields(rest)
		if len(columns) > sentColumn {
			received, _ := strconv.ParseInt(columns[0], 10, 64)
			sent, _ := strconv.ParseInt(columns[sentColumn], 10, 64)
			counts[strings.TrimSpace(name)] = Traffic{received, sent}
		}
	}
	return counts
}

func (c *Counter) read() map[string]Traffic {
	counts := map[string]Traffic{}
	for name, traffic := range c.readInterfaces() {
		if slices.Contains(c.interfaces, name) {
			counts[name] = traffic
		}
	}
	for _, p := range c.ports {
		if traffic, known := p.read(); known {
			counts[p.received] = traffic
		}
	}
	return counts
}

// Moved returns the traffic since the last call. It is unknown where there is nothing to count.
// A count that was reset, or could not be read, adds nothing this time.
func (c *Counter) Moved() (moved Traffic, known bool) {
	counts := c.read()
	for name, now := range counts {
		if before, wasRead := c.last[name]; wasRead {
			moved.Received += max(now.Received-before.Received, 0)
			moved.Sent += max(now.Sent-before.Sent, 0)
			known = true
		}
	}
	c.last = counts
	return moved, known
}
