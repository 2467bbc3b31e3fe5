package limits

import (
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestAPythonWithoutTheShareIsExplained(t *testing.T) {
	root := Tree(t, map[string]string{
		"eb/sitecustomize.py": "", "both/sitecustomize/__init__.py": "", "both/usercustomize.py": "", "work/sitecustomize.py": "",
		"venv/bin/python": "", "venv/pyvenv.cfg": "include-system-site-packages = false\n",
		"open/bin/python": "", "open/pyvenv.cfg": "include-system-site-packages = true\n",
	})
	for _, c := range []struct{ name, command, variables, want string }{
		{"ours comes first", "/venv/bin/python", "PYTHONPATH=/ours:/eb", ""},
		{"a directory without one comes first", "/venv/bin/python", "PYTHONPATH=/lib:/ours/", ""},
		{"usercustomize steps in", "python x.py -s", "PYTHONPATH=/eb:/ours PATH=/open/bin", ""},
		{"a venv", "/venv/bin/python", "PYTHONPATH=/eb:/ours", "/eb/sitecustomize.py comes first"},
		{"an activated venv", "python", "PYTHONPATH=/eb:/ours PATH=/none:/venv/bin", "export PYTHONPATH=/ours:$PYTHONPATH"},
		{"no user site", "python", "PYTHONPATH=/eb:/ours PYTHONNOUSERSITE=1", "/eb/sitecustomize.py"},
		{"the same by a flag", "python -X utf8 -us x.py", "PYTHONPATH=.:/ours", "sitecustomize.py comes first"},
		{"both are hidden", "python", "PYTHONPATH=/both:/ours", "/both/sitecustomize/__init__.py"},
		{"replaced", "python -Wignore::ImportWarning -c I", "PYTHONPATH=/lib", "PYTHONPATH was replaced"},
		{"isolated", "python -Ic pass", "PYTHONPATH=/lib", ""},
		{"no share", "python", "PYTHONPATH=/lib GPUWRAP_SHARE=", ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			env := environ.List{shareVar + "=cpus=1"}.With(strings.Fields(c.variables)...)
			got := Python{Argv: strings.Fields(c.command), Env: env, Root: root, WorkDir: root + "/work"}.MissesShare("/ours")
			Equal(t, "there is a warning", got != "", c.want != "")
			Contains(t, got, c.want)
		})
	}
}

func TestAWholeNodeGetsSitecustomizeWhereRayCouldNotStart(t *testing.T) {
	installSitecustomize(t)
	plan := planFor("TMPDIR=/"+strings.Repeat("a", 40), 64, EnvOptions{})
	Contains(t, plan.Env.Get(shareVar), "adjust=ray")
	Equal(t, "the share, with a short TMPDIR", valueOf(planFor("TMPDIR=/absent", 64, EnvOptions{}).Env, shareVar), unset)
}
