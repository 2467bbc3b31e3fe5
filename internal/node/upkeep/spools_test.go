package upkeep_test

import (
	"os"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/node/nodetest"
	"github.com/gpuwrap/gpuwrap/internal/node/upkeep"
	"github.com/gpuwrap/gpuwrap/internal/stored/spool"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// unannounced makes a spool with a file in it, of a job 7 that has no other state.
func unannounced(t *testing.T, node *nodetest.Node, age time.Duration) spool.Spool {
	one, err := spool.Create(node.Config.SpoolDir, node.Manifest("7", age))
	Must(t, err)
	WriteFile(t, one.Runs()+"/run/window-0.qdstrm", "trace")
	return one
}

func TestWhichSpoolsAreOrphans(t *testing.T) {
	for name, c := range map[string]struct {
		age   time.Duration
		event func(*nodetest.Node, spool.Spool)
		want  bool
	}{
		"an old one":                 {age: time.Hour, want: true},
		"one about to be announced":  {},
		"a young one after a reboot": {want: true, event: func(n *nodetest.Node, _ spool.Spool) { n.Boot("second") }},
		"one whose job has a step":   {age: time.Hour, event: func(n *nodetest.Node, _ spool.Spool) { n.StartStep("7") }},
		"an earlier attempt's":       {age: time.Hour, want: true, event: func(n *nodetest.Node, _ spool.Spool) { n.Start(n.Manifest("7", 0)) }},
		"a closed one": {age: time.Hour, event: func(n *nodetest.Node, s spool.Spool) {
			Must(t, s.Close(n.Manifest("7", time.Hour)))
		}},
		"one that is being made": {event: func(_ *nodetest.Node, s spool.Spool) {
			Must(t, os.Remove(string(s)+"/manifest.json"))
			Must(t, os.Chmod(string(s), 0o700))
		}},
	} {
		node := nodetest.New(t)
		one := unannounced(t, node, c.age)
		if c.event != nil {
			c.event(node, one)
		}
		Equal(t, name, node.IsOrphan(one), c.want)
	}
}

func TestADamagedSpoolIsShownAndThenRepaired(t *testing.T) {
	for name, damage := range map[string]func(path string){
		"empty":    func(path string) { WriteFile(t, path, "") },
		"cut off":  func(path string) { WriteFile(t, path, `{"format": 1, "job": "7`) },
		"nameless": func(path string) { WriteFile(t, path, `{"format": 1}`) },
		"missing":  func(path string) { Must(t, os.Remove(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			node := nodetest.New(t)
			one := unannounced(t, node, 0)
			damage(string(one) + "/manifest.json")
			before := node.Waiting()[0]
			Equal(t, "its job", before.Job, "7")
			Equal(t, "it is damaged", before.Damaged, true)
			Contains(t, before.Error, "manifest.json")
			Equal(t, "it is a damaged orphan", node.IsDamagedOrphan(one), true)

			node.Reconcile(t.Context())
			Equal(t, "it is damaged after the timer", node.Waiting()[0].Damaged, false)
			Equal(t, "detached processes", node.Detached(), "sync "+string(one))
			Contains(t, node.Logged(), "replacing the damaged manifest of job 7")
		})
	}
}

func TestASpoolFromANewerReleaseIsShownAndLeft(t *testing.T) {
	node := nodetest.New(t)
	manifest := WriteFile(t, string(unannounced(t, node, time.Hour))+"/manifest.json", `{"format": 99}`)
	node.Reconcile(t.Context())
	node.CloseSpools(nil, func(spool.Spool) bool { return true })
	Equal(t, "its manifest", Content(t, manifest), `{"format": 99}`)
	Contains(t, node.Waiting()[0].Error, "newer gpuwrap")
}

func TestAFailedSyncIsLogged(t *testing.T) {
	node := nodetest.New(t)
	WriteFile(t, node.Path("7.1/manifest.json/file"), "")
	upkeep.SyncSpool(node.Log, node.Path("7.1"))
	Contains(t, node.Logged(), "syncing the spool")
}
