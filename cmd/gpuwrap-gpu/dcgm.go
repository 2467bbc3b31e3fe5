package main

import (
	"errors"
	"fmt"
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
	// engineRetry is how soon a hostengine that did not answer, or refused a watch, is tried again.
	engineRetry = time.Minute
	// DCGM gives a value from blankFrom up where it has none.
	blankFrom = 1 << 47
)

// dcgmFields are in the order of activityMetrics.
var dcgmFields = []dcgm.Short{dcgm.DCGM_FI_PROF_SM_ACTIVE, dcgm.DCGM_FI_PROF_PIPE_TENSOR_ACTIVE, dcgm.DCGM_FI_PROF_DRAM_ACTIVE}

// engine polls the site's hostengine. It never embeds one, as that would be one
// more contender for the counters.
type engine struct {
	mu       sync.Mutex
	readings map[string]reading
	// answered is when a reading was last stored.
	answered time.Time
}

// startEngine polls the hostengine at address in the background, unless that is "off".
func startEngine(address string, units []unit) *engine {
	e := &engine{readings: map[string]reading{}, answered: time.Now()}
	if address == "off" {
		e.fail(units, "DCGM was not asked")
	} else if len(units) > 0 {
		go func() {
			for {
				err := e.serve(address, units)
				e.fail(units, err.Error())
				time.Sleep(engineRetry)
			}
		}()
	}
	return e
}

// latest returns a unit's last reading. Values go stale, but a reason for having none stays.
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
	e.readings[u.UUID] = r
	e.answered = time.Now()
}

func (e *engine) fail(units []unit, reason string) {
	for _, u := range units {
		e.store(u, noActivity(reason))
	}
}

// serve polls the units until the hostengine cannot be reached, and says why.
func (e *engine) serve(address string, units []unit) error {
	disconnect, err := connect(address)
	if err != nil {
		return err
	}
	defer disconnect()
	known, err := listEntities()
	if err == nil {
		groups, unknown := known.groupByModel(units)
		e.fail(unknown, "the hostengine does not know this GPU")
		err = e.pollUntilFailure(groups)
	}
	return fmt.Errorf("the hostengine went away: %w", err)
}

func connect(address string) (disconnect func(), err error) {
	isSocket := "0"
	if filepath.IsAbs(address) {
		isSocket = "1"
	}
	disconnect, err = dcgm.Init(dcgm.Standalone, address, isSocket)
	switch {
	case err == nil:
		return disconnect, nil
	case !strings.Contains(err.Error(), "libdcgm.so.4"):
		return nil, fmt.Errorf("no hostengine answers at %s", address)
	case dl.New("libdcgm.so.3", dl.RTLD_LAZY).Open() == nil:
		return nil, errors.New("DCGM 3 is installed, and reading it takes DCGM 4")
	}
	return nil, errors.New("the GPU has no GPM, and DCGM is not installed")
}

func (e *engine) pollUntilFailure(groups map[string]*modelGroup) error {
	for {
		for _, group := range groups {
			if err := e.pollGroup(group); err != nil {
				return err
			}
		}
		time.Sleep(engineInterval)
	}
}

// pollGroup fails only if the connection is lost.
func (e *engine) pollGroup(group *modelGroup) error {
	if group.fields == nil && time.Since(group.tried) >= engineRetry {
		if refusal := group.watch(); refusal != nil {
			e.fail(group.units, explainRefusal(refusal))
		}
	}
	if group.fields == nil {
		return nil
	}
	for i, entity := range group.entities {
		values, err := dcgm.EntityGetLatestValues(entity.EntityGroupId, entity.EntityId, group.fields)
		failure, hasCode := errors.AsType[*dcgm.Error](err)
		switch {
		case err == nil:
			e.store(group.units[i], activityOf(group.fields, values))
		case hasCode && int(failure.Code) != dcgm.DCGM_ST_CONNECTION_NOT_VALID:
			e.store(group.units[i], noActivity(explainRefusal(err)))
		default:
			return err
		}
	}
	return nil
}

// activityOf turns the values of the watched fields, which are fractions, into percentages.
func activityOf(fields []dcgm.Short, values []dcgm.FieldValue_v1) reading {
	r := newReading()
	for i, metric := range activityMetrics {
		at := slices.Index(fields, dcgmFields[i])
		if at < 0 {
			r.unknown[metric] = "DCGM does not measure it on this model"
			continue
		}
		fraction := values[at].Float64()
		switch status := values[at].Status; {
		case status == dcgm.DCGM_ST_NO_DATA:
			// The watch has only just begun.
		case status == dcgm.DCGM_ST_OK && fraction >= 0 && fraction < blankFrom:
			r.values[metric] = 100 * fraction
		default:
			r.unknown[metric] = "DCGM gave blanks, as it does while its profiling is paused"
		}
	}
	return r
}

func explainRefusal(err error) string {
	// go-dcgm gives a watch's error only as text.
	if strings.Contains(err.Error(), "third-party Profiling module") {
		return "DCGM could not take the counters (error -37): a profiler or an embedded dcgm-exporter holds them"
	}
	return "DCGM: " + err.Error()
}
