package accounting

import (
	"fmt"
	"path/filepath"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestThroughSacctmgr(t *testing.T) {
	s := startSite(t, "24.11")
	s.runCases()

	id := s.submit("--gpus=1 --nodelist=n1", "sleep 1")
	s.finish(id, 1)
	Contains(t, s.start("user1", "gpuwrap jobstats /var/lib/gpuwrap/records/n1").Exits(1).Err.String(), "job "+id+": sacctmgr", "ermission denied")
	Equal(t, "the comment after a user's try", s.comment(id), "")
}

func TestThroughTheDatabase(t *testing.T) {
	s := startSite(t, "22.05")
	Contains(t, s.start("root", "gpuwrap jobstats").Exits(1).Err.String(), "Slurm 22.05", "lower case", "--mysql")
	// The account has only the rights that the manual gives it.
	WriteFile(t, filepath.Join(s.dir, "grant.sql"), `CREATE USER gpuwrap@localhost IDENTIFIED BY 'secret';
		GRANT SELECT (job_db_inx, admin_comment), UPDATE (admin_comment) ON slurm_acct_db.testbed_job_table TO gpuwrap@localhost;`)
	WriteFile(t, filepath.Join(s.dir, "db.cnf"), "[client]\nuser=gpuwrap\npassword=secret\ndatabase=slurm_acct_db\n")
	s.run("mariadb </scratch/grant.sql")
	s.flags = "--mysql /scratch/db.cnf"
	s.runCases()

	// This is why that release needs the database.
	id := s.submit("", "true")
	s.finish(id, 1)
	s.run("sacctmgr --immediate modify job where JobID=" + id + " set AdminComment=JS1:H4sI")
	Equal(t, "what sacctmgr stores", s.comment(id), "js1:h4si")
}

// runCases expects the loads that hook.sh gives each GPU.
func (s site) runCases() {
	for _, c := range []struct {
		name string
		run  func(site)
	}{
		{"two nodes", twoNodes},
		{"a comment stays", aCommentStays},
		{"an array", anArray},
		{"a heterogeneous job", aHeterogeneousJob},
		{"a requeued job", aRequeuedJob},
		{"a late line", aLateLine},
		{"the real hooks and sampler", theRealHooks},
	} {
		s.t.Run(c.name, func(t *testing.T) { c.run(s.in(t)) })
	}
}

func twoNodes(s site) {
	id := s.submit("--nodes=2 --gpus-per-node=2", "sleep 1")
	s.finish(id, 1)
	Contains(s.t, s.publish("--dry-run"), "testbed job "+id+`: would be stored as {"gpus":4,`)
	Equal(s.t, "before it is stored", s.reportseff(id), id+" --- ---")

	Contains(s.t, s.publish(""), "1 stored")
	Equal(s.t, "by GPU", s.reportseff("--node-and-gpu "+id),
		id+" 15.5% 25.0% / n1 10.5% 25.0% / 0 10% 25.0% / 1 11% 25.0% / n2 20.5% 25.0% / 0 20% 25.0% / 1 21% 25.0%")
	Contains(s.t, s.publish(""), ": 1 with a comment already")
}

func aCommentStays(s site) {
	id := s.submit("--hold --gpus=1", "sleep 1")
	s.run("scontrol update JobID=" + id + " AdminComment='Ask | first'; scontrol release " + id)
	s.finish(id, 1)
	s.publish("")
	Equal(s.t, "the comment", s.comment(id), "Ask | first")
}

// The last element has the array's number for its own, and is stored after the others.
func anArray(s site) {
	id := s.submit("--hold --array=1-3 --gpus=2 --nodelist=n1", "sleep 1")
	s.run(fmt.Sprintf("for i in 1 2 3; do scontrol update JobID=%[1]s_$i Comment=$i; done; scontrol release %[1]s", id))
	s.finish(id, 3)
	Contains(s.t, s.publish(""), "3 stored")
	Equal(s.t, "the elements", s.reportseff(id), fmt.Sprintf("%[1]s_1 11.5%% 25.0%% / %[1]s_2 12.5%% 25.0%% / %[1]s_3 13.5%% 25.0%%", id))
}

// The first component has the whole job's number, and the last has no GPU.
func aHeterogeneousJob(s site) {
	id := s.submit("--gpus=2 --nodelist=n1 : --gpus=2 --nodelist=n2 : --nodelist=n3", "sleep 1")
	s.finish(id, 3)
	Contains(s.t, s.publish(""), "2 stored")
	// reportseff knows a component only by its own number.
	ownIDs := s.run("sacct --noheader --allocations --format=JobIDRaw --jobs=" + id + "+0," + id + "+1 | xargs")
	Equal(s.t, "the components", s.reportseff(ownIDs), id+"+0 10.5% 25.0% / "+id+"+1 20.5% 25.0%")
	Equal(s.t, "the last component's comment", s.comment(id+"+2"), "")
}

func aRequeuedJob(s site) {
	id := s.submit("--requeue --gpus=2 --nodelist=n1", `sleep 1; [ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeuehold $SLURM_JOB_ID; sleep 60; }`)
	Eventually(s.t, "the first attempt to end", func() bool { return s.run("squeue --noheader --format=%T --jobs="+id) == "PENDING" && s.hasLine(id) })
	Contains(s.t, s.publish("--wait=0"), "1 not finished")
	s.run("scontrol release " + id)
	s.finish(id, 1)
	Contains(s.t, s.publish(""), "1 stored")
	Equal(s.t, "the second attempt", s.reportseff(id), id+" 60.5% 25.0%")
}

func (s site) hasLine(id string) bool {
	return s.run(`grep -rl '"job":"`+id+`"' /var/lib/gpuwrap/records || true`) != ""
}

func aLateLine(s site) {
	const withoutN2 = " /var/lib/gpuwrap/records/n1"
	id := s.submit("--nodes=2 --gpus-per-node=2", "sleep 1")
	s.finish(id, 1)
	Contains(s.t, s.publish(withoutN2), "1 waiting for a node's line")
	Equal(s.t, "the comment meanwhile", s.comment(id), "")
	Contains(s.t, s.publish("--wait=0"+withoutN2), "1 stored")
	Equal(s.t, "by node", s.reportseff("--node-and-gpu "+id), id+" 10.5% 25.0% / n1 10.5% 25.0% / 0 10% 25.0% / 1 11% 25.0%")
}

// The job is not wrapped, and is as short as the sampler promises to measure.
func theRealHooks(s site) {
	id := s.submit("--gpus=2 --nodelist=n4", "sleep 20")
	s.finish(id, 1)
	Contains(s.t, s.publish(""), "1 stored")
	Equal(s.t, "by GPU", s.reportseff("--node-and-gpu "+id), id+" 75.0% 25.0% / n4 75.0% 25.0% / 0 70% 25.0% / 1 80% 25.0%")
	s.t.Log("\n" + s.run("reportseff --no-color --node-and-gpu "+id))
}
