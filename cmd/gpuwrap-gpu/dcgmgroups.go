package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"
)

// entityIndex finds DCGM's entity for a unit. Only a card's UUID is the same in DCGM and in NVML.
type entityIndex struct {
	// cards holds DCGM's id of each GPU, by UUID.
	cards     map[string]uint
	instances []dcgm.MigHierarchyInfo_v2
	// failure is why one of DCGM's GPUs is missing from cards.
	failure error
}

func listEntities() (entityIndex, error) {
	index := entityIndex{cards: map[string]uint{}}
	ids, err := dcgm.GetSupportedDevices()
	if err != nil {
		return index, err
	}
	for _, id := range ids {
		uuid, err := askUUID(id)
		if isDisconnection(err) {
			return index, err
		}
		if err != nil {
			index.failure = err
			continue
		}
		index.cards[uuid] = id
	}
	hierarchy, _ := dcgm.GetGPUInstanceHierarchy() // without it, only slices go unmeasured
	index.instances = hierarchy.EntityList[:hierarchy.Count]
	return index, nil
}

// askUUID asks for live data, since the cache holds only what somebody watches.
func askUUID(id uint) (string, error) {
	card := []dcgm.GroupEntityPair{{EntityGroupId: dcgm.FE_GPU, EntityId: id}}
	values, err := dcgm.EntitiesGetLatestValues(card, []dcgm.Short{dcgm.DCGM_FI_DEV_UUID}, dcgm.DCGM_FV_FLAG_LIVE_DATA)
	switch {
	case err != nil:
		return "", err
	case values[0].Status != dcgm.DCGM_ST_OK:
		return "", fmt.Errorf("error %d", values[0].Status)
	case !strings.HasPrefix(values[0].String(), "GPU-"):
		return "", errors.New("a blank")
	}
	return values[0].String(), nil
}

// whyUnknown is the reason for a unit that find does not find.
func (x entityIndex) whyUnknown() string {
	if x.failure != nil {
		return "the hostengine did not tell a GPU's UUID: " + x.failure.Error()
	}
	return "the hostengine does not know this GPU"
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
		group.tracks = append(group.tracks, newTracks())
	}
	return groups, unknown
}
