package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/NVIDIA/go-dcgm/pkg/dcgm"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const (
	smField     = dcgm.DCGM_FI_PROF_SM_ACTIVE
	tensorField = dcgm.DCGM_FI_PROF_PIPE_TENSOR_ACTIVE
	dramField   = dcgm.DCGM_FI_PROF_DRAM_ACTIVE
	engineField = dcgm.DCGM_FI_PROF_GR_ENGINE_ACTIVE
)

// second is a moment of a run whose sampling began at second(0).
func second(n int) time.Time { return time.Unix(1_700_000_000+int64(n), 0) }

func cachedValue(at int, fraction float64) dcgm.FieldValue_v1 {
	value := dcgm.FieldValue_v1{TS: second(at).UnixMicro()}
	binary.NativeEndian.PutUint64(value.Value[:], math.Float64bits(fraction))
	return value
}

func groupOfOne() *modelGroup {
	return &modelGroup{tracks: []tracks{newTracks()}, supported: dcgmFields}
}

// hear has the group see a field's value, and returns its reading a second later.
func hear(g *modelGroup, field dcgm.Short, at int, fraction float64) reading {
	g.tracks[0][field].note(cachedValue(at, fraction))
	return g.reading(0, second(0), second(at+1))
}

func TestDCGMsValues(t *testing.T) {
	for _, c := range []struct {
		name     string
		status   int
		fraction float64
		percent  float64
		reason   string
	}{
		{"a fraction", dcgm.DCGM_ST_OK, 0.25, 25, ""},
		{"no data yet", dcgm.DCGM_ST_NO_DATA, 0.25, 0, ""},
		{"a blank", dcgm.DCGM_ST_OK, dcgm.DCGM_FT_FP64_BLANK, 0, "paused"},
		{"not a number", dcgm.DCGM_ST_OK, math.NaN(), 0, "blanks"},
		{"the blank for no support", dcgm.DCGM_ST_OK, dcgm.DCGM_FT_FP64_NOT_SUPPORTED, 0, "does not measure"},
		{"the blank for no permission", dcgm.DCGM_ST_OK, dcgm.DCGM_FT_FP64_NOT_PERMISSIONED, 0, "no permission"},
		{"not watched", dcgm.DCGM_ST_NOT_WATCHED, 0, 0, "does not watch"},
		{"not supported", dcgm.DCGM_ST_NOT_SUPPORTED, 0, 0, "does not measure"},
		{"another status", dcgm.DCGM_ST_GPU_IS_LOST, 0, 0, "error -18"},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := groupOfOne()
			g.supported = []dcgm.Short{dramField}
			g.adopt(watchPlan{g.supported, briskInterval})
			hear(g, dramField, 1, 0.5)
			value := cachedValue(2, c.fraction)
			value.Status = c.status
			g.tracks[0][dramField].note(value)
			r := g.reading(0, second(0), second(2))
			percent, known := r.values[job.DRAMActivity]
			Equal(t, "the percentage", percent, c.percent)
			Equal(t, "it is known", known, c.percent > 0)
			Equal(t, "it has a reason", r.unknown[job.DRAMActivity] != "", c.reason != "")
			Contains(t, r.unknown[job.DRAMActivity], c.reason)
			Contains(t, r.unknown[job.SMActivity], "does not measure it")
		})
	}
}

// The real DCGM gave two blanks before its first value at this interval.
func TestAWatchsFirstBlanksAreNoPause(t *testing.T) {
	g := groupOfOne()
	g.adopt(watchPlan{dcgmFields, usualInterval})
	for _, at := range []int{0, 30, 59} {
		r := hear(g, smField, at, blankFrom)
		Equal(t, fmt.Sprint("the reason after ", at, " s"), r.unknown[job.SMActivity], "")
		Contains(t, r.awaited[job.SMActivity], "no value yet")
	}
	Contains(t, hear(g, smField, 90, blankFrom).unknown[job.SMActivity], "paused")
}

func TestNoValueFromBeforeTheRunIsTaken(t *testing.T) {
	g := groupOfOne()
	Equal(t, "values from the site's last interval", len(hear(g, dramField, -10, 0.9).values), 0)
	Equal(t, "values from the one that began before the run", len(hear(g, dramField, 20, 0.6).values), 0)
	Equal(t, "the next one", hear(g, dramField, 50, 0.25).values[job.DRAMActivity], 25)
	Contains(t, g.reading(0, second(0), second(200)).unknown[job.DRAMActivity], "stopped updating")

	hear(g, smField, -500, 0.9)
	g.adopt(watchPlan{[]dcgm.Short{smField}, briskInterval})
	leftover := hear(g, smField, -500, 0.9)
	Contains(t, leftover.awaited[job.SMActivity], "whole interval")
	Equal(t, "the watch's own value", hear(g, smField, 1, 0.5).values[job.SMActivity], 50)
}

func TestTheSitesWatchIsNotSpedUp(t *testing.T) {
	exporters := []dcgm.Short{engineField, tensorField, dramField}
	for _, c := range []struct {
		name    string
		site    []dcgm.Short
		updates []int
		now     int
		want    string
	}{
		{"nobody watches", nil, nil, 0, "[1002 1004 1005] 1s"},
		{"nobody watches, later on", nil, nil, 60, "[1002 1004 1005] 30s"},
		{"a watch that has ended", exporters, []int{-100}, 0, "[1002 1004 1005] 1s"},
		{"dcgm-exporter", exporters, []int{-29}, 0, "[1002] 30s"},
		{"a slower one", exporters, []int{-10, 50}, 100, "[1002] 1m0s"},
		{"one that has stopped", exporters, []int{-10, 20}, 100, "[1002 1004 1005] 30s"},
		{"a site that watches another field", []dcgm.Short{engineField}, []int{-1}, 0, "[1002 1004 1005] 30s"},
		{"a site that watches all", polledFields, []int{-1}, 0, "[] 30s"},
	} {
		t.Run(c.name, func(t *testing.T) {
			g := groupOfOne()
			for _, field := range c.site {
				for _, at := range c.updates {
					hear(g, field, at, 0.5)
				}
			}
			plan := g.plan(second(0), second(c.now))
			Equal(t, "the fields and their interval", fmt.Sprint(plan.fields, plan.interval), c.want)
		})
	}
}

func TestTheEnginesWordOnWatchersOutranksTheCache(t *testing.T) {
	g := groupOfOne()
	g.entities = make([]dcgm.GroupEntityPair, 1)
	var site time.Duration
	g.watchers = func(_ dcgm.GroupEntityPair, field dcgm.Short) (intervals []time.Duration, isTold bool) {
		if slices.Contains(g.own.fields, field) {
			intervals = append(intervals, g.own.interval)
		}
		if site > 0 && field != smField {
			intervals = append(intervals, site)
		}
		return intervals, true
	}
	planBeside := func(interval time.Duration) string {
		site = interval
		g.askForWatchers()
		plan := g.plan(second(0), second(1))
		return fmt.Sprint(plan.fields, plan.interval)
	}
	Equal(t, "beside a slow site whose last update is old", planBeside(2*time.Minute), "[1002] 2m0s")
	Equal(t, "beside a quick one", planBeside(5*time.Second), "[1002] 5s")
	hear(g, tensorField, -1, 0.5)
	Equal(t, "just after another run", planBeside(0), "[1002 1004 1005] 1s")
	g.adopt(g.plan(second(0), second(1)))
	Equal(t, "alone", planBeside(0), "[1002 1004 1005] 1s")
	Equal(t, "once the site begins", planBeside(time.Minute), "[1002 1004 1005] 1m0s")
}

func TestASlowWatchOfOnesOwnHasNotStopped(t *testing.T) {
	g := groupOfOne()
	g.adopt(watchPlan{dcgmFields, 2 * time.Minute})
	hear(g, smField, 1, blankFrom)
	Equal(t, "the reason after 100 s", g.reading(0, second(0), second(100)).unknown[job.SMActivity], "")
}

func TestAnOwnWatchIsNotTakenForTheSites(t *testing.T) {
	g := groupOfOne()
	g.adopt(g.plan(second(0), second(0)))
	hear(g, smField, 1, 0.5)
	plan := g.plan(second(0), second(2))
	Equal(t, "the fields and their interval", fmt.Sprint(plan.fields, plan.interval), "[1002 1004 1005] 1s")
}

func TestARefusedWatchLeavesTheSitesValues(t *testing.T) {
	g := groupOfOne()
	g.refusal = errors.New("Timeout")
	hear(g, dramField, 10, 0.5)
	r := hear(g, dramField, 40, 0.5)
	Equal(t, "the site's field", r.values[job.DRAMActivity], 50)
	Equal(t, "another", r.unknown[job.SMActivity], "DCGM: Timeout")
}
