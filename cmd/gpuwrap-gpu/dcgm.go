package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"
	"github.com/NVIDIA/go-nvml/pkg/dl"
)

const (
	// The cache is read often while a brisk watch may be on, and seldom afterwards.
	briskPoll = 250 * time.Millisecond
	calmPoll  = 2 * time.Second
	// engineRetry is how soon a hostengine that did not answer, or refused a watch, is tried again.
	engineRetry = time.Minute
)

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
	if (!heard || len(r.values)+len(r.awaited) > 0) && time.Since(e.answered) > 3*calmPoll {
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
		e.fail(unknown, known.whyUnknown())
		watchers := connectForWatchers(address)
		for _, group := range groups {
			group.watchers = watchers
		}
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
	began := time.Now()
	for {
		for _, group := range groups {
			if err := e.pollGroup(group, began); err != nil {
				return err
			}
		}
		if time.Since(began) < briskTime {
			time.Sleep(briskPoll)
		} else {
			time.Sleep(calmPoll)
		}
	}
}

// pollGroup fails only if the connection is lost.
func (e *engine) pollGroup(group *modelGroup, began time.Time) error {
	err := group.refresh(began)
	if isDisconnection(err) {
		return err
	}
	if err != nil {
		e.fail(group.units, explainRefusal(err))
		return nil
	}
	for i, u := range group.units {
		e.store(u, group.reading(i, began, time.Now()))
	}
	return nil
}

func isDisconnection(err error) bool {
	failure, hasCode := errors.AsType[*dcgm.Error](err)
	return hasCode && int(failure.Code) == dcgm.DCGM_ST_CONNECTION_NOT_VALID
}

func explainRefusal(err error) string {
	// go-dcgm gives a watch's error only as text.
	if strings.Contains(err.Error(), "third-party Profiling module") {
		return "DCGM could not take the counters (error -37): a profiler or an embedded dcgm-exporter holds them"
	}
	return "DCGM: " + err.Error()
}
