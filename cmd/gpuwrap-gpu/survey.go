package main

import (
	"slices"
	"strings"
	"time"

	"github.com/NVIDIA/go-nvml/pkg/nvml"

	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
)

// survey opens the node's cards one by one. Where the driver has to start each, it leaves alone those that nobody wants.
type survey struct {
	cards []unit
	// devices describes each of cards, with its slices.
	devices []gpu.Device
	// startShare is each card's share of the time that NVML took to start.
	startShare time.Duration
	// isCold means that a card had to be started when it was opened.
	isCold bool
}

// surveyCards opens the wanted cards. listed is the driver's list of all. If the others cost
// little, withOthers opens them too: a counter lease depends on every GPU of the node.
func surveyCards(wanted gpu.Wanted, listed []gpu.Device, withOthers bool) ([]unit, error) {
	// Most drivers count no GPU unless they may start all, so that is tried next.
	if !wanted.IsAll() && !gpu.HasPersistenceDaemon(root) && startLazily() {
		s, err := newSurvey(listed, 0)
		if err == nil && len(s.cards) > 0 {
			s.openWanted(wanted, listed, withOthers)
			if !slices.ContainsFunc(s.cards, func(u unit) bool { return !u.Unasked && u.UUID == "" }) {
				return s.cards, nil
			}
		}
		_ = nvml.Shutdown()
	}
	began := time.Now()
	if err := startNVML(); err != nil {
		return nil, err
	}
	s, err := newSurvey(listed, time.Since(began))
	if err != nil {
		return nil, err
	}
	s.openWanted(wanted, listed, withOthers)
	return s.cards, nil
}

func newSurvey(listed []gpu.Device, startTime time.Duration) (*survey, error) {
	count, err := countCards()
	s := &survey{startShare: startTime / time.Duration(max(count, 1))}
	for index := range count {
		device := gpu.Device{Index: index, Minor: -1, Unasked: true}
		if len(listed) == count {
			device = listed[index]
		}
		s.cards = append(s.cards, unit{Device: device})
		s.devices = append(s.devices, device)
	}
	return s, err
}

func (s *survey) openWanted(wanted gpu.Wanted, listed []gpu.Device, withOthers bool) {
	// Behind a device cgroup, NVML shows the job's GPUs alone, and Slurm's numbers are not theirs.
	if len(wanted.Positions) > 0 && len(listed) > 0 && len(listed) != len(s.cards) {
		wanted = gpu.Wanted{}
	}
	for _, name := range wanted.Names {
		s.openByUUID(name)
	}
	s.openWhileNeeded(wanted)
	if s.contradicts(listed) {
		s.openWhileNeeded(gpu.Wanted{})
	}
	for index := range s.cards {
		if withOthers && !s.isCold {
			s.open(index)
		}
	}
}

func (s *survey) openWhileNeeded(wanted gpu.Wanted) {
	for {
		index, isNeeded := wanted.Next(s.devices)
		if !isNeeded {
			return
		}
		s.open(index)
	}
}

// contradicts reports whether NVML disagrees with the driver's list, which then says nothing of the unopened cards.
func (s *survey) contradicts(listed []gpu.Device) bool {
	return len(listed) == len(s.devices) && slices.ContainsFunc(s.devices, func(d gpu.Device) bool {
		return d.Minor >= 0 && (d.Minor != listed[d.Index].Minor || d.MIG != listed[d.Index].MIG)
	})
}

// openByUUID has NVML look for a card that the driver's list does not name.
func (s *survey) openByUUID(uuid string) {
	isNamed := slices.ContainsFunc(s.devices, func(d gpu.Device) bool { return strings.HasPrefix(d.UUID, uuid) })
	if isNamed || !strings.HasPrefix(uuid, "GPU-") {
		return
	}
	began := time.Now()
	handle, result := ask("nvmlDeviceGetHandleByUUID", func() (nvml.Device, nvml.Return) { return nvml.DeviceGetHandleByUUID(uuid) })
	if result != nvml.SUCCESS {
		return
	}
	index, result := ask("nvmlDeviceGetIndex", handle.GetIndex)
	if result == nvml.SUCCESS && index < len(s.cards) {
		s.keep(describe(index, handle), began)
	}
}

func (s *survey) open(index int) {
	if !s.cards[index].Unasked {
		return
	}
	began := time.Now()
	handle, result := nvml.DeviceGetHandleByIndex(index)
	if result != nvml.SUCCESS {
		handle = nil
	}
	card := describe(index, handle)
	card.Lost = card.Lost || result == nvml.ERROR_GPU_IS_LOST
	s.keep(card, began)
}

func (s *survey) keep(card unit, began time.Time) {
	card.StartTime = time.Since(began)
	s.isCold = s.isCold || card.WasCold()
	card.StartTime += s.startShare
	s.cards[card.Index] = card
	s.devices[card.Index] = card.Device
	for _, slice := range card.slices() {
		s.devices[card.Index].Slices = append(s.devices[card.Index].Slices, slice.Device)
	}
}
