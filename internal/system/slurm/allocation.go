package slurm

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
)

const (
	// databaseTime is how long a command of an administrator's waits for slurmdbd, which may be busy with its hourly sums.
	databaseTime = time.Minute
	// maxAllocations bounds sacct's answer. An array's id brings all its elements, each with its comment.
	maxAllocations = 256 << 20
	// allocationColumns are in the order in which parseAllocation reads them.
	allocationColumns = "JobIDRaw,JobID,Cluster,DBIndex,UID,State,Submit,Start,End,NodeList,AllocTRES,AdminComment"
)

// Resizing is the state of what a job was before its size changed.
const Resizing = "RESIZING"

// Allocation is one row of the site's database: one attempt of a job, of an array's element, or of a component.
type Allocation struct {
	// Record has its own number, and its user, state, count of nodes, start and end.
	Record
	// Name is as sacct prints it: 123, 120_3 or 122+1.
	Name    JobName
	Cluster string
	// Row is its key in the database.
	Row uint64
	// Submit is later for each attempt.
	Submit   time.Time
	NodeList string
	// GPUs is 0 where the site does not account for them.
	GPUs         int
	AdminComment string
}

var clusterName = regexp.MustCompile(`^\w[\w.-]{0,63}$`)

// IsClusterName reports whether Slurm's commands would take a word for one cluster, and for nothing more.
func IsClusterName(word string) bool {
	return clusterName.MatchString(word) && !strings.EqualFold(word, "all")
}

// IsJobID reports whether a word is a job's own number.
func IsJobID(word string) bool {
	id, err := strconv.ParseInt(word, 10, 64)
	// The numbers above this one have special meanings.
	const highest = 0xfffffff0
	return err == nil && id > 0 && id <= highest && word == strconv.FormatInt(id, 10)
}

// Allocations lists all that the database has under some jobs' own numbers: each attempt, earlier jobs with the same
// number, and all of an array or heterogeneous job that is named after it. The cluster is this one if it is "".
func (c Client) Allocations(ctx context.Context, cluster string, ids []string) ([]Allocation, error) {
	// A comment may hold any character, a newline too, but nobody can guess this.
	delimiter := "|" + rand.Text() + "|"
	args := []string{
		"--noheader", "--parsable", "--delimiter=" + delimiter, "--allusers", "--allocations", "--duplicates",
		"--format=" + allocationColumns, "--jobs=" + strings.Join(ids, ","),
	}
	if cluster != "" {
		args = append(args, "--clusters="+cluster)
	}
	output, err := c.askDatabase(ctx, "sacct", args...)
	if err != nil {
		return nil, err
	}
	return parseAllocations(output, delimiter)
}

func (c Client) askDatabase(ctx context.Context, program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, databaseTime)
	defer cancel()
	command := subprocess.Command{Path: program, Args: args, Env: c.commandEnv().With("SLURM_BITSTR_LEN=0")}
	return command.Answer(ctx, maxAllocations)
}

// parseAllocations fails rather than skip a row, since a row that is not seen could be overwritten.
func parseAllocations(output, delimiter string) (all []Allocation, err error) {
	width := strings.Count(allocationColumns, ",") + 1
	// Each column ends with the delimiter.
	columns := strings.Split(output, delimiter)
	columns = columns[:len(columns)-1]
	if len(columns)%width != 0 {
		return nil, fmt.Errorf("sacct did not print the columns %s", allocationColumns)
	}
	for row := range slices.Chunk(columns, width) {
		allocation, err := parseAllocation(row)
		if err != nil {
			return nil, err
		}
		all = append(all, allocation)
	}
	return all, nil
}

func parseAllocation(columns []string) (Allocation, error) {
	a := Allocation{Cluster: columns[2], Submit: parseTime(columns[6]), NodeList: columns[9], AdminComment: columns[11]}
	// Before the id come the end of the last row, or a site's banner.
	a.ID = columns[0][strings.LastIndexByte(columns[0], '\n')+1:]
	a.Row, _ = strconv.ParseUint(columns[3], 10, 64)
	a.State, _, _ = strings.Cut(columns[5], " ")
	a.Start = parseTime(columns[7])
	a.End = parseTime(columns[8])
	for resource := range strings.SplitSeq(columns[10], ",") {
		switch name, count, _ := strings.Cut(resource, "="); name {
		case "gres/gpu":
			a.GPUs, _ = strconv.Atoi(count)
		case "node":
			a.Nodes, _ = strconv.Atoi(count)
		}
	}
	// sacct prints none for a user whom this host does not know.
	a.UID = -1
	if uid, err := strconv.Atoi(columns[4]); err == nil {
		a.UID = uid
	}
	// It does not matter which of an array's elements have not started, and their list may be cut short.
	name, _, _ := strings.Cut(columns[1], "_[")
	var err error
	a.Name, err = ParseJobName(name)
	if err != nil || !IsJobID(a.ID) {
		return a, fmt.Errorf("sacct printed %.100q, which is no job", strings.Join(columns[:5], "|"))
	}
	return a, nil
}
