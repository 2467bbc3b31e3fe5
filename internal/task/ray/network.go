package ray

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strings"
)

// localAddress is one address of one of the node's interfaces, with its network.
type localAddress struct {
	device string
	netip.Prefix
}

// localAddresses lists those of the interfaces that are up, IPv4 first. It leaves out
// IPv6's link-local ones, which mean nothing to another node without a zone.
func localAddresses() (all []localAddress) {
	devices, _ := net.Interfaces() // the caller's error then lists none
	for _, device := range devices {
		addresses, _ := device.Addrs()
		for _, address := range addresses {
			prefix, err := netip.ParsePrefix(address.String())
			if err == nil && device.Flags&net.FlagUp != 0 && (prefix.Addr().Is4() || !prefix.Addr().IsLinkLocalUnicast()) {
				all = append(all, localAddress{device.Name, prefix})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b localAddress) int { return cmp.Compare(a.Addr().BitLen(), b.Addr().BitLen()) })
	return all
}

func describeAddresses(all []localAddress) string {
	const maxNamed = 16
	var names []string
	for _, address := range all[:min(len(all), maxNamed)] {
		names = append(names, address.device+" "+address.String())
	}
	return cmp.Or(strings.Join(names, ", "), "none")
}

// chosenIP is the address that the user wants for this node, or "" if they have not said.
func (n *Node) chosenIP() (string, error) {
	// An address such as 0.0.0.0 chooses nothing.
	if host, _ := n.Args.value(ipFlag); host != "" && !net.ParseIP(host).IsUnspecified() {
		named, err := net.LookupHost(host)
		if err != nil {
			return "", fmt.Errorf("%s=%s: %w", ipFlag, host, err)
		}
		return addressNear(host, named, localAddresses())
	}
	if len(n.Interfaces) > 0 {
		return addressOn(n.Interfaces, localAddresses())
	}
	return "", nil
}

// addressNear returns the one of a host's addresses that is this node's. srun gives all tasks
// the same options, so the address of another node stands for its network.
func addressNear(host string, named []string, own []localAddress) (string, error) {
	var neighbour string
	for _, text := range named {
		wanted, _ := netip.ParseAddr(text) // a bad one matches nothing
		for _, address := range own {
			if address.Addr() == wanted {
				return wanted.String(), nil
			}
			if neighbour == "" && address.Contains(wanted) {
				neighbour = address.Addr().String()
			}
		}
	}
	if neighbour == "" {
		return "", fmt.Errorf("%s=%s is on none of this node's networks (%s); --ray-interface names one for all nodes", ipFlag, host, describeAddresses(own))
	}
	return neighbour, nil
}

// addressOn returns the first address that fits a choice, which is a pattern for an interface's name or a network.
func addressOn(choices []string, own []localAddress) (string, error) {
	for _, choice := range choices {
		network, _ := netip.ParsePrefix(choice) // a name leaves it empty
		for _, address := range own {
			isNamed, _ := path.Match(choice, address.device)
			if isNamed || network.Contains(address.Addr()) {
				return address.Addr().String(), nil
			}
		}
	}
	return "", fmt.Errorf("--ray-interface=%s fits no interface that is up and has an address; this node has %s", strings.Join(choices, ","), describeAddresses(own))
}

// routedIP is the address under which a cluster's other nodes reach this one, going by
// their names. Ray would choose the one with a route to the internet.
func routedIP(self string, others []string) string {
	// "Connecting" over UDP sends nothing, and only looks up the route.
	for _, host := range append(others, self) {
		if route, err := net.Dial("udp", net.JoinHostPort(host, "9")); err == nil {
			_ = route.Close()
			return route.LocalAddr().(*net.UDPAddr).IP.String()
		}
	}
	return "127.0.0.1"
}
