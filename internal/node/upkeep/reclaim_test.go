package upkeep_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/ledger"
	"github.com/gpuwrap/gpuwrap/internal/node/nodetest"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const contain = "PrologFlags=Contain"

func TestAJobIsReclaimedOnlyWithProof(t *testing.T) {
	reassign := func(n *nodetest.Node) { n.Start(n.Manifest("8", 0)) }
	withdraw := func(n *nodetest.Node) { Must(t, os.Remove(n.Path("state/jobs/7.json"))) }
	for name, c := range map[string]struct {
		conf  string
		age   time.Duration
		event func(*nodetest.Node)
		proof string
	}{
		"no steps, without Contain": {age: 24 * time.Hour},
		"no steps yet":              {conf: contain, age: 10 * time.Minute},
		"no steps for long":         {conf: contain, age: time.Hour, proof: "none of its steps is left"},
		"Contain is replaced":       {conf: contain + "\nPrologFlags=Alloc", age: time.Hour},
		"a reboot":                  {event: func(n *nodetest.Node) { n.Boot("second") }, proof: "the node was rebooted"},
		"a reassigned GPU":          {age: time.Minute, event: reassign, proof: "its GPU was given to another job"},
		"a manifest that just went": {event: withdraw},
		"a manifest that is gone":   {age: time.Hour, event: withdraw, proof: "one of its hooks was cut short"},
		"a damaged manifest":        {age: time.Hour, event: func(n *nodetest.Node) { WriteFile(t, n.Path("state/jobs/7.json"), "{") }},
		"no view of slurmd's spool": {conf: contain, age: time.Hour, event: func(n *nodetest.Node) { Must(t, os.Remove(n.Path("slurmd"))) }},
		"a living step, though its GPU was reassigned": {conf: contain, age: time.Hour, event: func(n *nodetest.Node) {
			n.StartStep("7")
			reassign(n)
		}},
		"the socket of a killed step": {conf: contain, age: 10 * time.Minute, proof: "none of its steps is left", event: func(n *nodetest.Node) {
			step := n.StartStep("7")
			step.SetUnlinkOnClose(false)
			Must(t, step.Close())
		}},
	} {
		t.Run(name, func(t *testing.T) {
			node := nodetest.New(t)
			node.SetSlurmConf(c.conf)
			node.Start(node.Manifest("7", c.age))
			if c.event != nil {
				c.event(node)
			}
			node.Reclaim(t.Context())
			_, proof, _ := strings.Cut(node.Logged(), "reclaiming job 7: ")
			Equal(t, "the proof", proof, c.proof)
			Equal(t, "it keeps its reservation", node.Reservation("7") != nil, c.proof == "")
		})
	}
}

func TestAJobThatWasSeenRunningIsReclaimedAsSoonAsItsStepsEnd(t *testing.T) {
	node := nodetest.New(t)
	node.SetSlurmConf(contain)
	own := node.StartWithLease(node.Manifest("7", 2*time.Minute))
	step := node.StartStep("7")
	node.Reconcile(t.Context())
	Equal(t, "a step was seen", node.Reservation("7").StepSeen, true)
	Equal(t, "paused while it runs", node.Engine.Paused, true)

	Must(t, step.Close())
	Equal(t, "the status", node.Status().Jobs[0].Stale, "none of its steps is left")
	node.Reconcile(t.Context())
	Equal(t, "paused", node.Engine.Paused, false)
	Equal(t, "its empty spool exists", nodetest.Exists(string(own)), false)
	Contains(t, node.Logged(), `"energy_joules":null`, `"ended_by":"none of its steps is left"`)
}

func TestAJobWithoutGPUsIsReclaimedWithoutAnAccountingLine(t *testing.T) {
	node := nodetest.New(t)
	node.SetSlurmConf(contain)
	manifest := node.Manifest("7", time.Hour)
	manifest.GPUs = nil
	node.Start(manifest)
	node.Reconcile(t.Context())
	Equal(t, "it is announced", node.IsAnnounced("7"), false)
	Equal(t, "the log", node.Logged(), "test: reclaiming job 7: none of its steps is left")
}

func TestAReclaimLeavesAnAttemptThatBeganAfterItsVerdict(t *testing.T) {
	node := nodetest.New(t)
	node.SetSlurmConf(contain)
	node.Start(node.Manifest("7", time.Hour))
	// The verdict is logged just before it is carried out, which is the moment for the requeued job's Prolog.
	var second spool.Spool
	timer := node.Node
	timer.Sink = func(line string) {
		if strings.Contains(line, "reclaiming job 7") {
			second = node.Start(node.Manifest("7", 0))
		}
	}
	timer.Reconcile(t.Context())
	Equal(t, "the Prolog ran", second != "", true)
	Equal(t, "it is announced", node.IsAnnounced("7"), true)
	Equal(t, "it has a reservation", node.Reservation("7") != nil, true)
	Equal(t, "its spool exists", nodetest.Exists(string(second)), true)
}

func TestADamagedLedgerIsRebuiltWithItsLeases(t *testing.T) {
	node := nodetest.New(t)
	node.StartWithLease(node.Manifest("7", time.Hour))
	WriteFile(t, node.Ledger().Path(), "{")
	Equal(t, "problems in the status", len(node.Status().Problems), 1)
	node.Reconcile(t.Context())
	Equal(t, "it has its lease", node.Reservation("7").Lease != nil, true)
	Equal(t, "paused", node.Engine.Paused, true)
}

func TestReleaseByHandEndsOnlyTheNamedJob(t *testing.T) {
	node := nodetest.New(t)
	node.Start(node.Manifest("7", time.Hour))
	node.Start(node.Manifest("8", time.Hour))
	Must(t, node.CheckMayChange())
	Must(t, node.ReleaseByHand(t.Context(), "7"))
	Equal(t, "its reservation", node.Reservation("7"), nil)
	Equal(t, "the other job has one", node.Reservation("8") != nil, true)
	Contains(t, node.Logged(), `"ended_by":"root released it"`)
}

func TestTheExportersMappingFollowsTheLedger(t *testing.T) {
	node := nodetest.New(t)
	node.Config.JobMappingDir = node.Path("mapping")
	Must(t, os.Mkdir(node.Config.StateDir, 0o711))
	foreign := WriteFile(t, node.Path("mapping/README"), "the admin's")
	for _, r := range []ledger.Reservation{
		{Job: "7", GPUs: []job.GPU{{Index: new(0)}, {Index: new(0)}, {}}},
		{Job: "8", GPUs: []job.GPU{{Index: new(0)}, {Index: new(1), Instance: new(2)}}},
	} {
		Must(t, node.Update(t.Context(), func(l *ledger.Ledger) { l.Reserve(r) }))
	}
	Equal(t, "a shared GPU's jobs", Content(t, node.Path("mapping/0")), "7\n8\n")
	Equal(t, "a slice's jobs", Content(t, node.Path("mapping/1.2")), "8\n")

	node.End(t.Context(), upkeep.Ending{Job: "8"})
	Equal(t, "the GPU's jobs after one has ended", Content(t, node.Path("mapping/0")), "7\n")
	Equal(t, "the free slice's jobs", Content(t, node.Path("mapping/1.2")), "")
	Equal(t, "another file", Content(t, foreign), "the admin's")
}
