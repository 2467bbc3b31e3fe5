package slurm

import (
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

const delimiter = "|X|"

func printedRow(id, name, comment string) string {
	columns := []string{id, name, "c", "12", "1000", "CANCELLED by 0", "90", "100", "200", "n[1-2]", "cpu=2,gres/gpu:a100=3,gres/gpu=4,node=2", comment}
	return strings.Join(columns, delimiter) + delimiter + "\n"
}

func TestARowOfTheDatabaseIsRead(t *testing.T) {
	rows, err := parseAllocations("a banner\n"+printedRow("8", "7_1", "")+printedRow("7", "7_[2,4,6...", ""), delimiter)
	Must(t, err)
	Equal(t, "the first row", rows[0], Allocation{
		Record: Record{ID: "8", UID: 1000, State: Cancelled, Nodes: 2, Start: parseTime("100"), End: parseTime("200")},
		Name:   JobName{Number: "7", Elements: "1"}, Cluster: "c", Row: 12, Submit: parseTime("90"), NodeList: "n[1-2]", GPUs: 4,
	})
	Equal(t, "the name of the elements that have not started", rows[1].Name.ID(), "7")

	_, err = parseAllocations("7"+delimiter+"7"+delimiter, delimiter)
	Fails(t, err, "did not print the columns")
	_, err = parseAllocations(printedRow("x", "7", ""), delimiter)
	Fails(t, err, "no job")
}

func TestAnyCommentIsReadWhole(t *testing.T) {
	pieces := []string{"|", "\n", "7", " ", "\xff", "COMPLETED"}
	random := rand.New(rand.NewPCG(1, 2))
	for range Rounds(1000) {
		var comment strings.Builder
		for range random.IntN(20) {
			comment.WriteString(pieces[random.IntN(len(pieces))])
		}
		rows, err := parseAllocations(printedRow("7", "7", comment.String())+printedRow("8", "8", ""), delimiter)
		Must(t, err)
		Equal(t, "the comment", rows[0].AdminComment, comment.String())
		Equal(t, "the next job", rows[1].ID, "8")
	}
}

func allocation(id, name string) Allocation {
	parsed, _ := ParseJobName(name)
	return Allocation{Record: Record{ID: id}, Name: parsed, Cluster: "c", Row: 12}
}

func TestSacctmgrIsToldOfOneJobAlone(t *testing.T) {
	array := []Allocation{allocation("8", "7_1"), allocation("7", "7_2")}
	for _, c := range []struct {
		name     string
		job      Allocation
		others   []Allocation
		want     string
		isShared bool
	}{
		{"a job", allocation("7", "7"), []Allocation{allocation("7", "7")}, "7", false},
		{"an element", array[0], nil, "8", false},
		{"the element with the array's number", array[1], array, "7_2", false},
		{"a first component", allocation("7", "7+0"), []Allocation{allocation("8", "7+1")}, "7+0", false},
		{"a later component", allocation("8", "7+1"), nil, "8", false},
		{"a job with an earlier array's number", allocation("7", "7"), array, "7", true},
		{"an element with an earlier one's name", allocation("7", "7_1"), array, "7_1", true},
	} {
		t.Run(c.name, func(t *testing.T) {
			Equal(t, "the name", c.job.ManagersName().ID(), c.want)
			Equal(t, "it reaches another job", c.job.SharesItsName(c.others), c.isShared)
		})
	}
}

func TestOnlyPlainWordsReachTheDatabase(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	misnamed := allocation("7", "7")
	misnamed.Cluster = "a`b"
	Fails(t, Client{}.SetAdminComment(t.Context(), allocation("7", "7"), "it's"), "not plain text")
	Fails(t, Database{}.SetAdminComment(t.Context(), allocation("7", "7"), `a\`), "not plain text")
	Fails(t, Database{}.SetAdminComment(t.Context(), misnamed, "JS1:A+/="), "not a cluster's name")
}

func TestAnUpdateThatChangesNoRowIsAnError(t *testing.T) {
	client := WriteFile(t, filepath.Join(t.TempDir(), "mysql"), "#!/bin/sh\necho 0\n")
	t.Setenv("PATH", filepath.Dir(client))
	Fails(t, Database{Options: "db.cnf"}.SetAdminComment(t.Context(), allocation("7", "7"), "JS1:A"), "no row 12", "db.cnf")
}

func TestSacctsComplaintIsPassedOn(t *testing.T) {
	_, err := clientWith(t, "echo 'Problem talking to the database' >&2; exit 1").Allocations(t.Context(), "c", []string{"7"})
	Fails(t, err, "sacct", "Problem talking to the database")
}
