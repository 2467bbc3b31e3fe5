package cluster

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
	. "github.com/gpuwrap/gpuwrap/test/testbed"
)

func TestRootReadsAJobAsItsOwner(t *testing.T) {
	u := logIn(t)
	root := u.as("root")
	b := u.sbatch("--gpus=1", "gpuwrap --profile=off --label=mine -- true")
	own := b.finish()
	Equal(t, "root's verdict", root.report(b.id).Verdict, own.Verdict)

	t.Run("text and a page", func(t *testing.T) {
		shown := Start(t, root.command("gpuwrap report "+b.id+":mine --html /tmp/root.html")).Exits(0)
		Equal(t, "the text", shown.Out.String(), u.run("gpuwrap report "+b.id+":mine"))
		Contains(t, shown.Err.String(), "reading as user1")
		Contains(t, root.run("cat /tmp/root.html"), "<!doctype html>", "</html>")
		Equal(t, "the page's owner and mode", root.run("stat --format='%U %a' /tmp/root.html"), "root 600\n")
		Equal(t, "what is not the user's in its home", root.run("find /home/user1/gpuwrap ! -user user1"), "")
	})

	t.Run("--user", func(t *testing.T) {
		Contains(t, root.run("gpuwrap ls --user user1"), b.id, "mine")
		Equal(t, "the user's latest job", root.report("--user 7001").Jobs[0].Job, b.id)
		Contains(t, root.run("cd /home/user1/gpuwrap/testbed && gpuwrap report --user user1 ./"+b.id), "mine")
		Contains(t, Start(t, root.command("gpuwrap report --user user2 "+b.id)).Exits(1).Err.String(), "is not in /home/user2")
		Contains(t, Start(t, u.as("user2").command("gpuwrap report --user user1 "+b.id)).Exits(125).Err.String(), "only root")
		Contains(t, Start(t, root.command("gpuwrap report --user user9 "+b.id)).Exits(125).Err.String(), `no user "user9"`)
	})

	t.Run("a user's settings are not root's", func(t *testing.T) {
		settings := WriteFile(t, filepath.Join(dir, "home/user1/.config/gpuwrap/gpuwrap.toml"), "no settings")
		defer os.Remove(settings)
		root.run("chown user1 /home/user1/.config")
		for _, variable := range []string{"HOME=/home/user1", "XDG_CONFIG_HOME=/home/user1/.config"} {
			Contains(t, Start(t, root.command(variable+" gpuwrap ls")).Exits(0).Err.String(), "is not root's")
		}
	})

	t.Run("a job in another archive", func(t *testing.T) {
		root.run("mv /home/user1/gpuwrap/testbed/" + b.id + " /home/user1/moved-" + b.id)
		defer root.run("mv /home/user1/moved-" + b.id + " /home/user1/gpuwrap/testbed/" + b.id)
		complaint := Start(t, root.command("gpuwrap report "+b.id)).Exits(1).Err.String()
		Contains(t, complaint, "is not in /home/user1", "GPUWRAP_ARCHIVE")
		Equal(t, "it says that the job was not wrapped", strings.Contains(complaint, "nothing in it"), false)
		Contains(t, root.run("GPUWRAP_ARCHIVE='/home/user1/moved-{job}' gpuwrap report --user user1 "+b.id), "mine")
	})

	t.Run("a label, and no name for the page", func(t *testing.T) {
		Contains(t, Start(t, root.command("gpuwrap report "+b.id+" mine")).Exits(1).Err.String(), "--user NAME")
		Contains(t, Start(t, root.command("gpuwrap report --html '' "+b.id)).Exits(125).Err.String(), "--html needs a value")
	})

	t.Run("an owner who cannot be found", func(t *testing.T) {
		Contains(t, Start(t, root.command("gpuwrap report 999999")).Exits(1).Err.String(), "whose job 999999 is", "--user NAME")
	})

	t.Run("jobs of two users", func(t *testing.T) {
		other := strings.TrimSpace(u.as("user2").run("sbatch --parsable --hold --output=/dev/null --wrap=true"))
		Contains(t, Start(t, root.command("gpuwrap report "+b.id+" "+other)).Exits(1).Err.String(), "different users")
	})

	t.Run("a file that only root can read", func(t *testing.T) {
		record := strings.TrimPrefix(u.archived(b.id, "runs/*/run.json")[0], dir)
		root.run("chown root " + record)
		defer root.run("chown user1 " + record)
		shown := Start(t, root.command("gpuwrap report "+b.id)).Finish()
		Contains(t, shown.Out.String()+shown.Err.String(), "permission denied")
		for _, setting := range []string{"cd /home/user1/gpuwrap/testbed &&", "HOME=/home/user1 USER=user1"} {
			shown := Start(t, root.command(setting+" gpuwrap report "+b.id)).Finish()
			Contains(t, shown.Out.String()+shown.Err.String(), "reading as user1", "permission denied")
		}
	})

	t.Run("the user's settings name a program", func(t *testing.T) {
		// It stands in for nsys, and notes what it can reach of root's.
		WriteFile(t, u.path("nsys"), "#!/bin/bash\n{ id -un; echo \"token=[$TOKEN]\"; ls -l /proc/$PPID/fd/; echo >/dev/tty; } >"+u.work+"/seen 2>&1\nexit 1\n")
		WriteFile(t, u.path("a.nsys-rep"), "NVIDIA Tegra Profiler Report 1@1\n")
		settings := WriteFile(t, filepath.Join(dir, "home/user1/.config/gpuwrap/gpuwrap.toml"), "nsys = '"+u.work+"/nsys'\n")
		defer os.Remove(settings)
		shown, _ := StartOnTerminal(t, root.command("TOKEN=secret gpuwrap report --user user1 "+u.work+"/a.nsys-rep 9</etc/shadow"))
		shown.Finish()
		seen := Content(t, u.path("seen"))
		Contains(t, seen, "user1\n", "token=[]", "/dev/tty: No such device")
		Equal(t, "it could reach root's terminal", strings.Contains(seen, "/dev/pts"), false)
		Equal(t, "it could reach root's file", strings.Contains(seen, "shadow"), false)
	})
}
