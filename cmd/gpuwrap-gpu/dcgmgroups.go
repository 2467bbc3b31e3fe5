package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"
)

// entityIndex finds DCGM's entity for a unit. Only a card's UUID is the same in DCGM and in NVML.
type entityIndex struct {
	// cards holds DCGM's id of each GPU, by UUID.
	cards     map[string]uint
	instances []dcgm.MigHierarchyInfo_v2
}

func listEntities() (entityIndex, error) {
	index := entityIndex{cards: map[string]uint{}}
	ids, err := dcgm.GetSupportedDevices()
	if err != nil {
		return index, err
	}
	for _, id := range ids {
		if values, err := dcgm.EntityGetLatestValues(dcgm.FE_GPU, id, []dcgm.Short{dcgm.DCGM_FI_DEV_UUID}); err == nil {
			index.cards[values[0].String()] = id
		}
	}
	hierarchy, _ := dcgm.GetGPUInstanceHierarchy() // without it, only slices go unmeasured
	index.instances = hierarchy.EntityList[:hierarchy.Count]
	return index, nil
}

// find returns a unit's entity, and the id of the GPU that it is or is part of.
func (x entityIndex) find(u unit) (entity dcgm.GroupEntityPair, gpuID uint, found bool) {
	gpuID, found = x.cards[cmp.Or(u.Parent, u.UUID)]
	if u.Parent == "" {
		return dcgm.GroupEntityPair{EntityGroupId: dcgm.FE_GPU, EntityId: gpuID}, gpuID, found
	}
	for _, instance := range x.instances {
		isGPUInstance := instance.Entity.EntityGroupId == dcgm.FE_GPU_I
		if isGPUInstance && instance.Info.GpuUuid == u.Parent && int(instance.Info.NvmlInstanceId) == u.Instance {
			return instance.Entity, gpuID, found
		}
	}
	return entity, gpuID, false
}

// groupByModel also returns the units that DCGM does not know.
func (x entityIndex) groupByModel(units []unit) (groups map[string]*modelGroup, unknown []unit) {
	groups = map[string]*modelGroup{}
	for _, u := range units {
		entity, gpuID, found := x.find(u)
		if !found {
			unknown = append(unknown, u)
			continue
		}
		// A slice's name is its card's, then "MIG" and its profile.
		model := strings.TrimSuffix(u.Name, u.Profile)
		if groups[model] == nil {
			groups[model] = &modelGroup{gpuID: gpuID}
		}
		group := groups[model]
		group.units = append(group.units, u)
		group.entities = append(group.entities, entity)
	}
	return groups, unknown
}

// modelGroup is the units of one model and MIG mode. Each group has its own watch, since
// DCGM fails a whole watch for one GPU that differs, or one field that is not supported.
type modelGroup struct {
	units []unit
	// entities holds DCGM's entity for each of units.
	entities []dcgm.GroupEntityPair
	// gpuID is one of the group's GPUs, of which DCGM is asked what the model supports.
	gpuID uint
	// fields is nil unless they are being watched. tried is when that was last attempted.
	fields []dcgm.Short
	tried  time.Time
}

// watch has DCGM measure those of dcgmFields that the model supports.
func (g *modelGroup) watch() error {
	g.tried = time.Now()
	supported, err := dcgm.GetSupportedMetricGroups(g.gpuID)
	if err != nil {
		return err
	}
	fields := supportedFields(supported)
	if len(fields) == 0 {
		return errors.New("it has no activity figures for this model")
	}
	name := fmt.Sprintf("gpuwrap-%d-%08x", os.Getpid(), rand.Uint32())
	handle, err := dcgm.CreateGroup(name)
	if err != nil {
		return err
	}
	if err := g.fillAndWatch(handle, name, fields); err != nil {
		_ = dcgm.DestroyGroup(handle) // the engine has only 64
		return err
	}
	g.fields = fields
	return nil
}

func (g *modelGroup) fillAndWatch(handle dcgm.GroupHandle, name string, fields []dcgm.Short) error {
	for i, entity := range g.entities {
		// The compute instances of one GPU instance are one entity.
		if slices.Contains(g.entities[:i], entity) {
			continue
		}
		if err := dcgm.AddEntityToGroup(handle, entity.EntityGroupId, entity.EntityId); err != nil {
			return err
		}
	}
	fieldGroup, err := dcgm.FieldGroupCreate(name, fields)
	if err != nil {
		return err
	}
	const keptSamples = 2
	err = dcgm.WatchFieldsWithGroupEx(fieldGroup, handle, engineInterval.Microseconds(), 0, keptSamples)
	if err != nil {
		_ = dcgm.FieldGroupDestroy(fieldGroup)
	}
	return err
}

func supportedFields(supported []dcgm.MetricGroup) []dcgm.Short {
	return slices.DeleteFunc(slices.Clone(dcgmFields), func(field dcgm.Short) bool {
		return !slices.ContainsFunc(supported, func(group dcgm.MetricGroup) bool { return slices.Contains(group.FieldIds, uint(field)) })
	})
}
