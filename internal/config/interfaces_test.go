package config

import (
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestInterfacesAreNamesOrNetworks(t *testing.T) {
	choices, err := parseInterfaces("ib*, eth0 10.1.0.0/16")
	Must(t, err)
	Equal(t, "the choices", strings.Join(choices, "|"), "ib*|eth0|10.1.0.0/16")
	for bad, want := range map[string]string{"10.1.0.7": "one node's address", "10.1/16": "neither an interface", "ib[": "neither an interface"} {
		_, err := parseInterfaces(bad)
		Fails(t, err, bad, want)
	}
}
