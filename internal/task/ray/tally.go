package ray

import (
	"bytes"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/jsonscan"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

const (
	// executeSpan is what a worker exports once it has run a task or an actor's method.
	executeSpan = "task:execute"
	// maxAddresses bounds a tally. A node has one, unless nodes share their directory.
	maxAddresses = 4096
)

// countTasks adds the tasks in some lines of Ray's export to a tally.
func countTasks(events []byte, tally *job.RayTally) {
	tally.Bytes += int64(len(events))
	for line := range bytes.Lines(events) {
		if !bytes.Contains(line, []byte(executeSpan)) {
			continue
		}
		address, work := readExecutions(line)
		sum, isKnown := tally.Nodes[address]
		if work.Tasks > 0 && (isKnown || len(tally.Nodes) < maxAddresses) {
			sum.Add(work)
			tally.Nodes[address] = sum
		}
	}
}

func readExecutions(line []byte) (address string, work job.RayWork) {
	c := jsonscan.Over(line)
	within(&c, "event_data", func() {
		within(&c, "profile_events", func() {
			for key := range c.Members() {
				switch string(key) {
				case "node_ip_address":
					address = string(jsonscan.Text(c.Raw()))
				case "events":
					for range c.Elements() {
						work.Add(readSpan(&c))
					}
				}
			}
		})
	})
	if c.Err != nil {
		return "", job.RayWork{}
	}
	return address, work
}

// within calls read with the cursor at the value of one member.
func within(c *jsonscan.Cursor, name string, read func()) {
	for key := range c.Members() {
		if string(key) == name {
			read()
		}
	}
}

// readSpan returns no work for a span that is not a task's execution.
func readSpan(c *jsonscan.Cursor) job.RayWork {
	var isExecution bool
	var start, end int64
	for key := range c.Members() {
		switch string(key) {
		case "event_name":
			isExecution = string(jsonscan.Text(c.Raw())) == executeSpan
		case "start_time":
			start, _ = jsonscan.Scaled(c.Raw(), 0)
		case "end_time":
			end, _ = jsonscan.Scaled(c.Raw(), 0)
		}
	}
	if !isExecution {
		return job.RayWork{}
	}
	return job.RayWork{Tasks: 1, Time: time.Duration(max(end-start, 0))}
}
