package main

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/system/gpu"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestOnlySupportedFieldsAreWatched(t *testing.T) {
	fields := supportedFields([]dcgm.MetricGroup{{FieldIds: []uint{1002, 1003}}, {FieldIds: []uint{1005}}})
	if want := []dcgm.Short{1002, 1005}; !slices.Equal(fields, want) {
		t.Errorf("the fields are %v, want %v", fields, want)
	}
}

func TestUnitsAreGroupedByModelAndMIGMode(t *testing.T) {
	instance := func(id, nvmlID uint) dcgm.MigHierarchyInfo_v2 {
		return dcgm.MigHierarchyInfo_v2{
			Entity: dcgm.GroupEntityPair{EntityGroupId: dcgm.FE_GPU_I, EntityId: id},
			Info:   dcgm.MigEntityInfo{GpuUuid: "GPU-sliced", NvmlInstanceId: nvmlID},
		}
	}
	index := entityIndex{
		cards:     map[string]uint{"GPU-whole": 4, "GPU-sliced": 5, "GPU-other": 6},
		instances: []dcgm.MigHierarchyInfo_v2{instance(20, 1), instance(21, 9)},
	}
	var units []unit
	for _, device := range []gpu.Device{
		{UUID: "GPU-whole", Name: "A100"},
		{UUID: "GPU-other", Name: "A6000"},
		{UUID: "MIG-small", Name: "A100 MIG 1g.5gb", Profile: "1g.5gb", Parent: "GPU-sliced", Instance: 9},
		{UUID: "MIG-large", Name: "A100 MIG 3g.20gb", Profile: "3g.20gb", Parent: "GPU-sliced", Instance: 1},
		{UUID: "MIG-unknown", Name: "A100 MIG 1g.5gb", Profile: "1g.5gb", Parent: "GPU-sliced", Instance: 7},
		{UUID: "GPU-unknown", Name: "A100"},
	} {
		units = append(units, unit{Device: device})
	}
	groups, unknown := index.groupByModel(units)
	Equal(t, "the number of groups", len(groups), 3)
	Equal(t, "the number of unknown units", len(unknown), 2)
	Equal(t, "the whole GPU's entity", groups["A100"].entities[0], dcgm.GroupEntityPair{EntityGroupId: dcgm.FE_GPU, EntityId: 4})
	sliced := groups["A100 MIG "]
	Equal(t, "the slices' GPU", sliced.gpuID, 5)
	Equal(t, "the small slice's entity", sliced.entities[0].EntityId, 21)
	Equal(t, "the large slice's entity", sliced.entities[1].EntityId, 20)
}

func TestASilentHostenginesValuesGoStale(t *testing.T) {
	measured := unit{Device: gpu.Device{UUID: "GPU-a"}}
	refused := unit{Device: gpu.Device{UUID: "GPU-b"}}
	e := startEngine("off", nil)
	e.store(measured, reading{values: map[job.Metric]float64{job.SMActivity: 50}})
	e.fail([]unit{refused}, "refused")
	e.answered = time.Now().Add(time.Hour)
	Equal(t, "a fresh value", e.latest(measured).values[job.SMActivity], 50)
	e.answered = time.Now().Add(-time.Hour)
	Contains(t, e.latest(measured).unknown[job.SMActivity], "does not answer")
	Equal(t, "an old reason", e.latest(refused).unknown[job.SMActivity], "refused")
}

func TestALostCounterLockIsExplained(t *testing.T) {
	Contains(t, explainRefusal(errors.New("The third-party Profiling module returned an unrecoverable error")), "-37", "holds them")
	Equal(t, "another error", explainRefusal(errors.New("Timeout")), "DCGM: Timeout")
}
