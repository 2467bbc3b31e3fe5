package gpu

import (
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestParseInventory(t *testing.T) {
	devices, err := parseInventory([]byte(`{"devices": [{"uuid": "GPU-a", "mig": true, "slices": [{"uuid": "MIG-1"}]}]}`))
	Must(t, err)
	Equal(t, "the first unit", Units(devices)[0].UUID, "MIG-1")

	_, err = parseInventory([]byte(`{"error": "Driver Not Loaded"}`))
	Fails(t, err, "Driver Not Loaded")
	_, err = parseInventory([]byte(`{"devices": [`))
	Fails(t, err, "gpuwrap-gpu: ")
}

func TestTheHelperGetsOnlyTheGivenEnvironment(t *testing.T) {
	t.Setenv("INHERITED", "1")
	output, err := Within(time.Hour)("/usr/bin/env", nil, HelperEnv([]string{"A=1", "LD_BIND_NOW=1", "GOGC=off"}))
	Must(t, err)
	Equal(t, "its environment", string(output), "A=1\n")
}
