package slurm

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// Resolve puts the job's usual id in place of a SLUID. Only Slurm can tell it, from its queue or its database.
func (c Client) Resolve(ctx context.Context, name JobName) (JobName, error) {
	if !name.IsSLUID() {
		return name, nil
	}
	const sacct = "sacct --noheader --parsable2 --allocations --duplicates --format=SLUID,JobID "
	// Before 26.05, both print SLUIDs and neither selects by them.
	since := madeAt(name.Number).Add(-time.Hour).Format("2006-01-02T15:04:05")
	c.Env = c.Env.With("SLURM_BITSTR_LEN=0")
	for _, command := range []string{
		"squeue --noheader --all --states=all --format=%s|%i --user=" + strconv.Itoa(os.Getuid()),
		sacct + "--jobs=" + name.Number,
		sacct + "--starttime=" + since,
	} {
		words := strings.Fields(command)
		output, _ := c.output(ctx, words[0], words[1:]...)
		for line := range strings.Lines(output) {
			sluid, id, _ := strings.Cut(strings.TrimSpace(line), "|")
			if usual, err := ParseJobName(id); err == nil && sluid == name.Number {
				usual.Step = name.Step
				return usual, nil
			}
		}
	}
	return name, fmt.Errorf("neither squeue nor sacct knows a job of yours with the SLUID %s; name it by its number", name.Number)
}

// madeAt reads the milliseconds that a SLUID has above its ten lowest bits.
func madeAt(sluid string) time.Time {
	var bits uint64
	for _, digit := range sluid[1:] {
		bits = bits<<5 | uint64(strings.IndexRune(sluidDigits, digit))
	}
	return time.UnixMilli(int64(bits >> 10 & (1<<42 - 1)))
}

// OwnID is the number that hooks know one job by, which differs for each element and component.
func (c Client) OwnID(ctx context.Context, name JobName) (string, error) {
	if name.Elements == "" && name.Component == "" && !name.IsSLUID() {
		return name.Number, nil
	}
	output, err := c.output(ctx, "squeue", "--noheader", "--all", "--states=all", "--format=%A %i", "--jobs="+name.ForSlurm())
	if err != nil {
		return "", err
	}
	var ids []string
	for line := range strings.Lines(output) {
		if own, listed, _ := strings.Cut(strings.TrimSpace(line), " "); isDigits(own) && name.Covers(listed) {
			ids = append(ids, own)
		}
	}
	if len(ids) != 1 {
		return "", fmt.Errorf("squeue lists %d jobs as %s, and one is needed", len(ids), name.ID())
	}
	return ids[0], nil
}

// recordsOf asks the controller about a job, or about those elements of an array that are named.
func (c Client) recordsOf(ctx context.Context, name JobName) (records []Record) {
	if !name.IsList() {
		records, _ = c.Queue(ctx, name.ForSlurm())
		return records
	}
	for _, listed := range c.list(ctx, "squeue", "--noheader", "--all", "--states=all", listedByQueue, "--jobs="+name.Number) {
		if listed.Job == name.Number && overlaps(listed, name) {
			records = append(records, Record{UID: listed.UID, State: listed.State, Reason: listed.Reason})
		}
	}
	return records
}

func overlaps(listed Listed, name JobName) bool {
	for index := range listed.Indexes() {
		if name.Covers(fmt.Sprint(name.Number, "_", index)) {
			return true
		}
	}
	return false
}
