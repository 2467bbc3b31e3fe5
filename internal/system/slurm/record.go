package slurm

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// The states of a job that gpuwrap tells apart, as squeue and sacct spell them.
const (
	Pending     = "PENDING"
	Running     = "RUNNING"
	Completing  = "COMPLETING"
	Completed   = "COMPLETED"
	Failed      = "FAILED"
	Timeout     = "TIMEOUT"
	Deadline    = "DEADLINE"
	Cancelled   = "CANCELLED"
	Preempted   = "PREEMPTED"
	Requeued    = "REQUEUED"
	OutOfMemory = "OUT_OF_MEMORY"
	NodeFail    = "NODE_FAIL"
)

// Record is what Slurm says of one attempt of a job, or of one of its steps. A time that it does not give is zero.
type Record struct {
	// ID is the job's own number, which differs for each element of an array that has started.
	ID string
	// Leader is the first component's number, in a heterogeneous job. Only squeue gives it.
	Leader string
	// Step is "" for the job as a whole.
	Step string
	UID  int
	// State is one of the constants above, or another of Slurm's.
	State string
	// Reason says why a job is pending, and Nodes counts its nodes. Client.Accounting gives neither.
	Reason string
	Nodes  int
	// Start and End are only expected times until they have passed.
	Start, End time.Time
	TimeLimit  time.Duration
}

// HasEnded reports whether the State is final.
func (r Record) HasEnded() bool {
	switch r.State {
	case Completed, Failed, Timeout, Deadline, Cancelled, Preempted, Requeued, OutOfMemory, NodeFail:
		return true
	}
	return false
}

// Both commands print the same first columns. A reason comes last, as it may hold anything.
const (
	accountingColumns = "JobIDRaw,UID,State,Start,End,Timelimit"
	queueColumns      = "JobID:@,HetJobID:|,UserID:|,State:|,StartTime:|,EndTime:|,TimeLimit:|,PreemptTime:|,NumNodes:|,Reason:|"
)

// parseRecords skips the lines that are no records, such as a site's banner.
func parseRecords(output string) []Record {
	var records []Record
	for line := range strings.Lines(output) {
		if record, ok := parseRecord(line); ok {
			records = append(records, record)
		}
	}
	return records
}

func parseRecord(line string) (Record, bool) {
	columns := strings.SplitN(strings.TrimSpace(line), "|", 9)
	if len(columns) < 6 {
		return Record{}, false
	}
	record := Record{UID: -1, Start: parseTime(columns[3]), End: parseTime(columns[4]), TimeLimit: parseTimeLimit(columns[5])}
	id, leader, _ := strings.Cut(columns[0], "@")
	if isDigits(leader) {
		record.Leader = leader
	}
	record.ID, record.Step, _ = strings.Cut(id, ".")
	record.Step = cmp.Or(parseStep(record.Step), record.Step)
	if _, err := strconv.ParseUint(record.ID, 10, 32); err != nil {
		return Record{}, false
	}
	if uid, err := strconv.Atoi(columns[1]); err == nil {
		record.UID = uid
	}
	// sacct writes "CANCELLED by 1000".
	record.State, _, _ = strings.Cut(columns[2], " ")
	if len(columns) < 9 {
		return record, true
	}
	record.Nodes, _ = strconv.Atoi(columns[7])
	record.Reason = strings.TrimSuffix(columns[8], "|")
	// COMPLETING hides the final state, and a job that ends within its GraceTime may be given another.
	wasPreempted := !parseTime(columns[6]).IsZero()
	switch {
	case record.State == Completing && record.Reason == "TimeLimit":
		record.State = Timeout
	case wasPreempted && (record.State == Completing || record.HasEnded()):
		record.State = Preempted
	}
	return record, true
}

// parseTime reads seconds since 1970, or Slurm's standard form where a site's script has dropped SLURM_TIME_FORMAT.
func parseTime(text string) time.Time {
	if seconds, err := strconv.ParseUint(text, 10, 34); err == nil && seconds > 0 {
		return time.Unix(int64(seconds), 0).UTC()
	}
	moment, _ := time.ParseInLocation("2006-01-02T15:04:05", text, time.Local)
	return moment.UTC()
}

// parseTimeLimit reads [[days-]hours:]minutes:seconds. It returns 0 for UNLIMITED and the like.
func parseTimeLimit(text string) time.Duration {
	parts := strings.Split(strings.Replace(text, "-", ":", 1), ":")
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	if len(parts) < 2 || len(parts) > len(units) {
		return 0
	}
	var limit time.Duration
	for i, unit := range units[len(units)-len(parts):] {
		count, err := strconv.ParseUint(parts[i], 10, 16)
		if err != nil {
			return 0
		}
		limit += time.Duration(count) * unit
	}
	return limit
}

// EndTime is when the job's time limit runs out, as it stood when the step began. It is zero before Slurm 23.02.
func (env Env) EndTime() time.Time { return parseTime(env("SLURM_JOB_END_TIME")) }
