package wrapper

import (
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestAScriptOnlyWaitsWhileNothingButAnSrunIsAtWork(t *testing.T) {
	shell := proc.Stat{PID: 1, Name: "slurm_script"}
	srun := proc.Stat{PID: 2, Parent: 1, Name: "srun", CPU: time.Second}
	for name, c := range map[string]struct {
		living  []proc.Stat
		ownWork time.Duration
	}{
		"an srun":                {[]proc.Stat{shell, srun}, 0},
		"one beside an idle tee": {[]proc.Stat{shell, srun, {PID: 3, Parent: 1, Name: "tee"}}, 0},
		"one beside a server":    {[]proc.Stat{shell, srun, {PID: 3, Parent: 1, Name: "python", CPU: time.Second}}, time.Second},
		"a sleep":                {[]proc.Stat{shell, {PID: 3, Parent: 1, Name: "sleep"}}, time.Second},
		"mpirun's srun":          {[]proc.Stat{{PID: 1, Name: "mpirun"}, srun}, time.Second},
	} {
		watch := scriptWatch{lookedAt: time.Now()}
		Equal(t, "the own work with "+name, watch.look(c.living, watch.lookedAt.Add(time.Second)), c.ownWork)
	}
}

func TestAScriptIsReadForTheLaunchersThatItCalls(t *testing.T) {
	for script, want := range map[string]bool{
		"srun python train.py":                     true,
		"cd x&&/usr/bin/srun -n2 a":                true,
		"gpuwrap --keep -- python train.py":        true,
		"#SBATCH --gpuwrap\npython train.py":       false,
		"python train.py # not with srun":          false,
		"python train.py; ls ~/gpuwrap; ./mysrun2": false,
	} {
		Equal(t, script, callsLauncher(script), want)
	}
}
