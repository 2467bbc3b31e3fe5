package main

import (
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestTheNodesSamplerMakesFewOfTheDearCalls(t *testing.T) {
	card := newCard("GPU-a")
	useDriver(t, nil, card)
	s := newNodeSamplers([]unit{describe(0, card)})[0]
	for range 2 * nodeECCEvery {
		sample := s.sampleForNode()
		Equal(t, "the utilisation", sample.Values[job.Utilization], 90)
		_, hasECC := sample.Values[job.ECCUncorrected]
		Equal(t, "it has the ECC errors", hasECC, true)
	}
	Equal(t, "counts of ECC errors", len(card.GetTotalEccErrorsCalls()), 2)
	Equal(t, "readings of the energy meter", len(card.GetTotalEnergyConsumptionCalls()), 0)
	Equal(t, "lists of processes", len(card.GetComputeRunningProcessesCalls()), 0)
}
