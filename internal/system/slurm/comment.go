package slurm

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/subprocess"
)

// KeepsCommentsCase is the first release whose sacctmgr does not turn a comment into lower case.
const KeepsCommentsCase Release = 2302

// plainComment has no character that means anything to sacctmgr or to SQL.
var plainComment = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9:+/=]*$`)

// ManagersRelease is the release of sacctmgr.
func (c Client) ManagersRelease(ctx context.Context) (Release, error) {
	output, err := c.askDatabase(ctx, "sacctmgr", "--version")
	if err == nil && parseRelease(output) == 0 {
		err = fmt.Errorf("sacctmgr --version printed %.100q, which names no release", output)
	}
	return parseRelease(output), err
}

// ManagersName is how sacctmgr is told of this job. An array's or a heterogeneous job's number stands
// for all its parts, so the part that has that number for its own needs the longer name.
func (a Allocation) ManagersName() JobName {
	if a.Name.Number == a.ID {
		return a.Name
	}
	return JobName{Number: a.ID}
}

// SharesItsName reports whether sacctmgr would change another job along with this one. That happens when
// job numbers have begun again, and an array or a heterogeneous job once had this one's.
// others are the rows whose Name has that number.
func (a Allocation) SharesItsName(others []Allocation) bool {
	name := a.ManagersName()
	for _, other := range others {
		isReached := name.ID() == name.Number || name == other.Name
		if other.ID != a.ID && isReached {
			return true
		}
	}
	return false
}

// SetAdminComment replaces the comment of a job's latest attempt, through sacctmgr.
func (c Client) SetAdminComment(ctx context.Context, a Allocation, comment string) error {
	if err := checkWords(a, comment); err != nil {
		return err
	}
	_, err := c.askDatabase(ctx, "sacctmgr", "--immediate", "modify", "job",
		"where", "Cluster="+a.Cluster, "JobID="+a.ManagersName().ID(), "set", "AdminComment="+comment)
	return err
}

// Database is the MariaDB or MySQL database behind slurmdbd, for the release whose sacctmgr cannot store a comment as it is.
type Database struct {
	// Options is a file for the client, which names the server, the database and the account.
	Options string
	Env     []string
}

// SetAdminComment fills in the comment of one row, unless that has one.
func (d Database) SetAdminComment(ctx context.Context, a Allocation, comment string) error {
	if err := checkWords(a, comment); err != nil {
		return err
	}
	const statement = "UPDATE `%s_job_table` SET admin_comment = '%s' WHERE job_db_inx = %d AND COALESCE(admin_comment, '') = '';" +
		"SELECT ROW_COUNT();"
	ctx, cancel := context.WithTimeout(ctx, databaseTime)
	defer cancel()
	command := subprocess.Command{
		Path:  "mysql",
		Args:  []string{"--defaults-file=" + d.Options, "--batch", "--skip-column-names"},
		Env:   d.Env,
		Stdin: strings.NewReader(fmt.Sprintf(statement, a.Cluster, comment, a.Row)),
	}
	if _, err := exec.LookPath("mariadb"); err == nil {
		command.Path = "mariadb"
	}
	changed, err := command.Answer(ctx, maxAnswer)
	if err == nil && strings.TrimSpace(changed) != "1" {
		return fmt.Errorf("%s_job_table has no row %d without a comment; does %s name slurmdbd's database?", a.Cluster, a.Row, d.Options)
	}
	return err
}

func checkWords(a Allocation, comment string) error {
	if !IsClusterName(a.Cluster) {
		return fmt.Errorf("%q is not a cluster's name", a.Cluster)
	}
	if !plainComment.MatchString(comment) {
		return fmt.Errorf("the comment %.40q is not plain text", comment)
	}
	return nil
}
