package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"
)

// DCGM updates a field at the shortest interval that any of its watchers has asked for, and each
// value is the mean since the last. A quick watch would turn the site's means into glimpses.
// So a field that somebody watches is only read, and the others are watched no faster than that.
const (
	// usualInterval is dcgm-exporter's default.
	usualInterval = 30 * time.Second
	// briskInterval gives a short run its figures. It holds only where nobody else watches,
	// and only for briskTime, as somebody may begin to.
	briskInterval = time.Second
	briskTime     = time.Minute
)

// dcgmFields are in the order of activityMetrics.
var dcgmFields = []dcgm.Short{dcgm.DCGM_FI_PROF_SM_ACTIVE, dcgm.DCGM_FI_PROF_PIPE_TENSOR_ACTIVE, dcgm.DCGM_FI_PROF_DRAM_ACTIVE}

// polledFields add the one that a site is likeliest to watch, as a sign that it does.
var polledFields = append(slices.Clone(dcgmFields), dcgm.DCGM_FI_PROF_GR_ENGINE_ACTIVE)

// tracks holds a unit's polledFields.
type tracks map[dcgm.Short]*track

func newTracks() tracks {
	all := tracks{}
	for _, field := range polledFields {
		all[field] = &track{status: dcgm.DCGM_ST_NO_DATA}
	}
	return all
}

// watchPlan is what this process watches itself.
type watchPlan struct {
	fields   []dcgm.Short
	interval time.Duration
}

// modelGroup is the units of one model and MIG mode. Each group has its own watch, since
// DCGM fails a whole watch for one GPU that differs, or one field that is not supported.
type modelGroup struct {
	units []unit
	// entities and tracks have an entry for each of units.
	entities []dcgm.GroupEntityPair
	tracks   []tracks
	// gpuID is one of the group's GPUs, of which DCGM is asked what the model supports.
	gpuID     uint
	supported []dcgm.Short

	// watchers is nil where the engine cannot be asked, and askedAt is when it last was.
	watchers watcherList
	askedAt  time.Time

	own watchPlan
	// release frees the groups that own was set up with. The watch outlives them.
	release func()
	// refusal is DCGM's last, if it still holds, and refusedAt is when that came.
	refusal   error
	refusedAt time.Time
}

// refresh reads the cache, and watches what nobody else does. It fails if there is nothing to report.
func (g *modelGroup) refresh(began time.Time) error {
	for i, entity := range g.entities {
		values, err := dcgm.EntityGetLatestValues(entity.EntityGroupId, entity.EntityId, polledFields)
		if err != nil {
			return err
		}
		for j, field := range polledFields {
			g.tracks[i][field].note(values[j])
		}
	}
	if g.watchers != nil && time.Since(g.askedAt) >= calmPoll {
		g.askForWatchers()
	}
	if g.refusal == nil || time.Since(g.refusedAt) >= engineRetry {
		g.refusal = g.adjustWatch(began)
		g.refusedAt = time.Now()
	}
	if g.supported == nil {
		return g.refusal
	}
	return nil
}

func (g *modelGroup) askForWatchers() {
	g.askedAt = time.Now()
	for i, entity := range g.entities {
		for _, field := range polledFields {
			var own time.Duration
			if slices.Contains(g.own.fields, field) {
				own = g.own.interval
			}
			intervals, isTold := g.watchers(entity, field)
			g.tracks[i][field].noteWatchers(intervals, isTold, own)
		}
	}
}

func (g *modelGroup) adjustWatch(began time.Time) error {
	if g.supported == nil {
		groups, err := dcgm.GetSupportedMetricGroups(g.gpuID)
		if err != nil {
			return err
		}
		fields := supportedFields(groups)
		if len(fields) == 0 {
			return errors.New("it has no activity figures for this model")
		}
		g.supported = fields
	}
	plan := g.plan(began, time.Now())
	if len(plan.fields) == 0 || slices.Equal(plan.fields, g.own.fields) && plan.interval == g.own.interval {
		return nil
	}
	return g.watch(plan)
}

// plan keeps a field once it is watched, and slows down to the others' pace if any begin.
func (g *modelGroup) plan(began, now time.Time) (plan watchPlan) {
	for _, field := range polledFields {
		isOwn := slices.Contains(g.own.fields, field)
		isCovered := !isOwn
		for _, unit := range g.tracks {
			others := unit[field].othersWatch(isOwn, now)
			isCovered = isCovered && others > 0
			plan.interval = max(plan.interval, others)
		}
		if !isCovered && slices.Contains(g.supported, field) {
			plan.fields = append(plan.fields, field)
		}
	}
	if plan.interval == 0 && now.Sub(began) >= briskTime {
		plan.interval = usualInterval
	}
	plan.interval = max(plan.interval, briskInterval)
	return plan
}

// watch replaces the group's earlier watch, as DCGM keeps one for each field and connection.
func (g *modelGroup) watch(plan watchPlan) error {
	if g.release != nil {
		g.release() // the engine has only 64 groups of each kind
		g.release = nil
	}
	name := fmt.Sprintf("gpuwrap-%d-%08x", os.Getpid(), rand.Uint32())
	entities, err := dcgm.CreateGroup(name)
	if err != nil {
		return err
	}
	fields, err := dcgm.FieldGroupCreate(name, plan.fields)
	if err != nil {
		_ = dcgm.DestroyGroup(entities)
		return err
	}
	release := func() {
		_ = dcgm.FieldGroupDestroy(fields)
		_ = dcgm.DestroyGroup(entities)
	}
	const keptSamples = 2
	err = g.addEntities(entities)
	if err == nil {
		err = dcgm.WatchFieldsWithGroupEx(fields, entities, plan.interval.Microseconds(), 0, keptSamples)
	}
	if err != nil {
		release()
		g.own = watchPlan{} // DCGM drops all fields of a watch that fails
		return err
	}
	g.release = release
	g.adopt(plan)
	return nil
}

// adopt has each newly watched field wait for its first value.
func (g *modelGroup) adopt(plan watchPlan) {
	for _, field := range plan.fields {
		if slices.Contains(g.own.fields, field) {
			continue
		}
		for _, unit := range g.tracks {
			t := unit[field]
			*t = track{status: dcgm.DCGM_ST_NO_DATA, leftover: t.updated, othersInterval: t.othersInterval, isTold: t.isTold}
		}
	}
	g.own = plan
}

func (g *modelGroup) addEntities(handle dcgm.GroupHandle) error {
	for i, entity := range g.entities {
		// The compute instances of one GPU instance are one entity.
		if slices.Contains(g.entities[:i], entity) {
			continue
		}
		if err := dcgm.AddEntityToGroup(handle, entity.EntityGroupId, entity.EntityId); err != nil {
			return err
		}
	}
	return nil
}

// reading gives the activity of the ith unit, in a run whose sampling started at began.
func (g *modelGroup) reading(i int, began, now time.Time) reading {
	r := newReading()
	for j, metric := range activityMetrics {
		field := dcgmFields[j]
		t := g.tracks[i][field]
		switch {
		case g.refusal != nil && !t.isFresh(t.othersInterval, now):
			r.unknown[metric] = explainRefusal(g.refusal)
		case !slices.Contains(g.supported, field):
			r.unknown[metric] = notMeasured
		case slices.Contains(g.own.fields, field):
			t.report(r, metric, t.updated.After(t.leftover), g.own.interval, now)
		default:
			// Another's mean may reach back into the GPU's previous job.
			t.report(r, metric, t.previous.After(began.Add(-time.Second)), max(t.interval(), t.othersInterval), now)
		}
	}
	return r
}

func supportedFields(supported []dcgm.MetricGroup) []dcgm.Short {
	return slices.DeleteFunc(slices.Clone(dcgmFields), func(field dcgm.Short) bool {
		return !slices.ContainsFunc(supported, func(group dcgm.MetricGroup) bool { return slices.Contains(group.FieldIds, uint(field)) })
	})
}
