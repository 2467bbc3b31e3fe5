package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	"github.com/gpuwrap/gpuwrap/internal/system/slurm"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// useNode has three cards, whose minor numbers are not in NVML's order. It returns the driver's list of them.
func useNode(t *testing.T) (listed []gpu.Device) {
	var cards []nvml.Device
	for index, minor := range []int{2, 0, 1} {
		uuid := fmt.Sprint("GPU-", index)
		card := newCard(uuid)
		card.GetMinorNumberFunc = answer(minor)
		cards = append(cards, card)
		listed = append(listed, gpu.Device{Index: index, Minor: minor, UUID: uuid, Unasked: true})
	}
	useDriver(t, nil, cards...)
	return listed
}

func openedBy(t *testing.T, wanted gpu.Wanted, listed []gpu.Device, withOthers bool) string {
	cards, err := surveyCards(wanted, listed, withOthers)
	Must(t, err)
	var opened []int
	for _, card := range cards {
		if card.handle != nil {
			opened = append(opened, card.Index)
		}
	}
	return fmt.Sprint(opened)
}

func TestOnlyTheWantedCardsAreOpened(t *testing.T) {
	listed := useNode(t)
	byFile := slurm.GRES{Files: []string{"/dev/nvidia0", "/dev/nvidia1", "/dev/nvidia2"}}
	for name, c := range map[string]struct {
		wanted gpu.Wanted
		listed []gpu.Device
		want   string
	}{
		"all":                       {gpu.Wanted{}, listed, "[0 1 2]"},
		"by UUID":                   {gpu.Wanted{Names: []string{"GPU-2"}}, listed, "[2]"},
		"by NVML's number":          {gpu.Wanted{Names: []string{"1"}}, nil, "[1]"},
		"by file":                   {gpu.Wanted{Positions: []int{1}, GRES: byFile}, listed, "[2]"},
		"by file, with no list":     {gpu.Wanted{Positions: []int{0}, GRES: byFile}, nil, "[0 1]"},
		"in NVML's order":           {gpu.Wanted{Positions: []int{1}, GRES: slurm.GRES{AutoDetect: true}}, listed, "[1]"},
		"behind a device cgroup":    {gpu.Wanted{Positions: []int{1}}, append(listed, gpu.Device{Index: 3}), "[0 1 2]"},
		"a list in another order":   {gpu.Wanted{Names: []string{"1"}}, []gpu.Device{listed[0], {Index: 1, Minor: 1, Unasked: true}, listed[2]}, "[0 1 2]"},
		"one that the node has not": {gpu.Wanted{Names: []string{"MIG-x"}}, listed, "[0 1 2]"},
	} {
		Equal(t, name, openedBy(t, c.wanted, c.listed, false), c.want)
	}
	Equal(t, "with the others, which are quick", openedBy(t, gpu.Wanted{Names: []string{"1"}}, listed, true), "[0 1 2]")
}

// DCGM's source says so of drivers before 590.37, and of the 600 series.
func TestADriverThatCountsNoGPUWhenStartedLazilyIsStartedAgain(t *testing.T) {
	listed := useNode(t)
	count := 0
	replace(t, &nvml.Init, func() nvml.Return {
		count = len(listed)
		return nvml.SUCCESS
	})
	replace(t, &nvml.DeviceGetCount, func() (int, nvml.Return) { return count, nvml.SUCCESS })
	Equal(t, "the opened cards", openedBy(t, gpu.Wanted{Names: []string{"GPU-1"}}, listed, false), "[1]")
}

func TestASliceHasNoXidCountOfZero(t *testing.T) {
	slice := samplerOf(t, newSlicedCard("")).sample()
	_, isKnown := slice.Values[job.XidErrors]
	Equal(t, "a slice's count is known", isKnown, false)
	Contains(t, slice.Unknown[job.XidErrors], "MIG slice")
	_, isKnown = samplerOf(t, newCard("GPU-a")).sample().Values[job.XidErrors]
	Equal(t, "a whole card's count is known", isKnown, true)
}

func TestXidsAreUnknownWhileTheyCannotBeWaitedFor(t *testing.T) {
	set := &mock.EventSet{WaitFunc: func(uint32) (nvml.EventData, nvml.Return) { return nvml.EventData{}, nvml.ERROR_UNKNOWN }}
	s := samplerOf(t, newCard("GPU-a"))
	go s.forwardXids(set, nil)
	Eventually(t, "the reason", func() bool {
		r := newReading()
		s.readXids(r)
		return len(r.values) == 0 && r.unknown[job.XidErrors] != ""
	})
}

func TestACardIsColdOnlyIfItIsSlowAndNotPersistent(t *testing.T) {
	useNode(t)
	s, err := newSurvey(nil, 3*time.Second)
	Must(t, err)
	s.open(0)
	Equal(t, "a persistent card, after a slow start of NVML", s.cards[0].WasCold(), false)
	s.keep(unit{Device: gpu.Device{Index: 1}}, time.Now())
	Equal(t, "another card, after that start", s.cards[1].WasCold(), true)
	Equal(t, "the rest would be slow, though NVML has started them", s.isCold, false)
	s.keep(unit{Device: gpu.Device{Index: 2}}, time.Now().Add(-time.Second))
	Equal(t, "the rest would be slow, as this one was", s.isCold, true)
}
