package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"
	"github.com/NVIDIA/go-nvml/pkg/dl"
)

const (
	engineInterval = 2 * time.Second
	// engineRetry is how soon a hostengine or a lock that was not to be had is tried again.
	engineRetry = time.Minute
	// blankFrom starts the values by which DCGM means that it has none.
	blankFrom = 1 << 47
)

// dcgmFields are in the order of activityMetrics.
var dcgmFields = []dcgm.Short{dcgm.DCGM_FI_PROF_SM_ACTIVE, dcgm.DCGM_FI_PROF_PIPE_TENSOR_ACTIVE, dcgm.DCGM_FI_PROF_DRAM_ACTIVE}

// engine polls the site's hostengine. It never embeds one, as that would be one
// more contender for the counters.
type engine struct {
	mu       sync.Mutex
	readings map[string]reading
	answered time.Time
}

// kind is the GPUs of one model and MIG mode. DCGM fails a whole watch for one
// GPU that differs, or one field that is not supported.
type kind struct {
	units    []unit
	entities []dcgm.GroupEntityPair
	gpuID    uint
	// fields is nil unless they are being watched.
	fields []dcgm.Short
	tried  time.Time
}

func startEngine(address string, units []unit) *engine {
	e := &engine{readings: map[string]reading{}, answered: time.Now()}
	if address == "off" {
		e.fail(units, "DCGM was not asked")
	} else if len(units) > 0 {
		go func() {
			for ; ; time.Sleep(engineRetry) {
				e.fail(units, e.serve(address, units).Error())
			}
		}()
	}
	return e
}

func (e *engine) latest(u unit) reading {
	e.mu.Lock()
	defer e.mu.Unlock()
	r, heard := e.readings[u.UUID]
	if (!heard || len(r.values) > 0) && time.Since(e.answered) > 3*engineInterval {
		return noActivity("the hostengine does not answer")
	}
	return r
}

func (e *engine) store(u unit, r reading) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.readings[u.UUID], e.answered = r, time.Now()
}

func (e *engine) fail(units []unit, reason string) {
	for _, u := range units {
		e.store(u, noActivity(reason))
	}
}

// serve returns when the hostengine cannot be reached.
func (e *engine) serve(address string, units []unit) error {
	isSocket := map[bool]string{true: "1", false: "0"}[filepath.IsAbs(address)]
	disconnect, err := dcgm.Init(dcgm.Standalone, address, isSocket)
	switch {
	case err == nil:
		defer disconnect()
	case !strings.Contains(err.Error(), "libdcgm.so.4"):
		return fmt.Errorf("no hostengine answers at %s", address)
	case dl.New("libdcgm.so.3", dl.RTLD_LAZY).Open() == nil:
		return errors.New("DCGM 3 is installed, and reading it takes DCGM 4")
	default:
		return errors.New("the GPU has no GPM, and DCGM is not installed")
	}
	kinds, err := e.sort(units)
	for ; err == nil; time.Sleep(engineInterval) {
		for _, k := range kinds {
			if k.fields == nil && time.Since(k.tried) >= engineRetry {
				if refusal := k.watch(); refusal != nil {
					e.fail(k.units, explainRefusal(refusal))
				}
			}
			for i := 0; k.fields != nil && i < len(k.units) && err == nil; i++ {
				err = e.poll(k.units[i], k.entities[i], k.fields)
			}
		}
	}
	return fmt.Errorf("the hostengine went away: %w", err)
}

// sort finds DCGM's entity for each unit. Only the UUID is the same on both sides.
func (e *engine) sort(units []unit) (map[string]*kind, error) {
	ids, err := dcgm.GetSupportedDevices()
	if err != nil {
		return nil, err
	}
	cards := map[string]uint{}
	for _, id := range ids {
		if values, err := dcgm.EntityGetLatestValues(dcgm.FE_GPU, id, []dcgm.Short{dcgm.DCGM_FI_DEV_UUID}); err == nil {
			cards[values[0].String()] = id
		}
	}
	instances, _ := dcgm.GetGPUInstanceHierarchy() // without it, only slices go unmeasured
	kinds := map[string]*kind{}
	for _, u := range units {
		id, found := cards[cmp.Or(u.Parent, u.UUID)]
		entity := dcgm.GroupEntityPair{EntityGroupId: dcgm.FE_GPU, EntityId: id}
		if u.Parent != "" {
			at := slices.IndexFunc(instances.EntityList[:instances.Count], func(i dcgm.MigHierarchyInfo_v2) bool {
				return i.Entity.EntityGroupId == dcgm.FE_GPU_I && i.Info.GpuUuid == u.Parent && int(i.Info.NvmlInstanceId) == u.Instance
			})
			found, entity = found && at >= 0, instances.EntityList[max(at, 0)].Entity
		}
		if !found {
			e.fail([]unit{u}, "the hostengine does not know this GPU")
			continue
		}
		model := strings.TrimSuffix(u.Name, u.Profile)
		if kinds[model] == nil {
			kinds[model] = &kind{gpuID: id}
		}
		kinds[model].units, kinds[model].entities = append(kinds[model].units, u), append(kinds[model].entities, entity)
	}
	return kinds, nil
}

func (k *kind) watch() error {
	k.tried = time.Now()
	supported, err := dcgm.GetSupportedMetricGroups(k.gpuID)
	if err != nil {
		return err
	}
	fields := slices.DeleteFunc(slices.Clone(dcgmFields), func(field dcgm.Short) bool {
		return !slices.ContainsFunc(supported, func(g dcgm.MetricGroup) bool { return slices.Contains(g.FieldIds, uint(field)) })
	})
	if len(fields) == 0 {
		return errors.New("it has no activity figures for this model")
	}
	name := fmt.Sprintf("gpuwrap-%d-%08x", os.Getpid(), rand.Uint32())
	group, err := dcgm.CreateGroup(name)
	if err != nil {
		return err
	}
	for i, entity := range k.entities {
		// The compute instances of one GPU instance are one entity.
		if err == nil && !slices.Contains(k.entities[:i], entity) {
			err = dcgm.AddEntityToGroup(group, entity.EntityGroupId, entity.EntityId)
		}
	}
	var fieldGroup dcgm.FieldHandle
	if err == nil {
		fieldGroup, err = dcgm.FieldGroupCreate(name, fields)
	}
	if err == nil {
		if err = dcgm.WatchFieldsWithGroupEx(fieldGroup, group, engineInterval.Microseconds(), 0, 2); err == nil {
			k.fields = fields
			return nil
		}
		_ = dcgm.FieldGroupDestroy(fieldGroup)
	}
	_ = dcgm.DestroyGroup(group) // the engine has only 64
	return err
}

func explainRefusal(err error) string {
	// go-dcgm gives a watch's error only as text.
	if strings.Contains(err.Error(), "third-party Profiling module") {
		return "DCGM could not take the counters (error -37): a profiler or an embedded dcgm-exporter holds them"
	}
	return "DCGM: " + err.Error()
}

func (e *engine) poll(u unit, entity dcgm.GroupEntityPair, fields []dcgm.Short) error {
	values, err := dcgm.EntityGetLatestValues(entity.EntityGroupId, entity.EntityId, fields)
	if failure, coded := errors.AsType[*dcgm.Error](err); coded && int(failure.Code) != dcgm.DCGM_ST_CONNECTION_NOT_VALID {
		e.fail([]unit{u}, explainRefusal(err))
		return nil
	} else if err != nil {
		return err
	}
	r := newReading()
	for i, metric := range activityMetrics {
		switch at := slices.Index(fields, dcgmFields[i]); {
		case at < 0:
			r.unknown[metric] = "DCGM does not measure it on this model"
		case values[at].Status == dcgm.DCGM_ST_NO_DATA:
			// The watch has only just begun.
		case values[at].Status != dcgm.DCGM_ST_OK || !(values[at].Float64() >= 0 && values[at].Float64() < blankFrom):
			r.unknown[metric] = "DCGM gave blanks, as it does while its profiling is paused"
		default:
			r.values[metric] = 100 * values[at].Float64()
		}
	}
	e.store(u, r)
	return nil
}
