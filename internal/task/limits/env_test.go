package limits

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/install"
	"github.com/gpuwrap/gpuwrap/internal/config"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// wholeNode is a task that needs no adjusting, with sitecustomize installed beside the test.
func wholeNode(t *testing.T) Task {
	self, err := os.Executable()
	Must(t, err)
	file := WriteFile(t, filepath.Join(filepath.Dir(self), install.Sitecustomize), "")
	t.Cleanup(func() { _ = os.Remove(file) })
	return FindTask(nil, Kernel{AffinityCPUs: 4, NodeCPUs: 4})
}

func TestTracingAloneLoadsSitecustomize(t *testing.T) {
	for _, c := range []struct {
		name    string
		options EnvOptions
		served  string
	}{
		{"untraced", EnvOptions{}, ""},
		{"traced", EnvOptions{Traced: true}, "torch"},
		{"without Ray", EnvOptions{Traced: true, Off: []string{config.RuntimeRay}}, "torch"},
		{"without PyTorch", EnvOptions{Traced: true, Off: []string{config.RuntimeTorch}}, ""},
		{"without any", EnvOptions{Traced: true, Off: config.Runtimes()}, ""},
		{"plain", EnvOptions{Traced: true, VariablesOnly: true}, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			plan := wholeNode(t).PlanEnv(nil, c.options)
			_, served, _ := strings.Cut(plan.Env.Get(shareVar), "adjust=")
			Equal(t, "the runtimes served", served, c.served)
			Equal(t, "PYTHONPATH is set", plan.Env.Get(pathVar) != "", c.served != "")
		})
	}
}

func TestShareIsUndoneAfterPythonHasAddedToIt(t *testing.T) {
	task := wholeNode(t)
	outer := task.PlanEnv(nil, EnvOptions{Traced: true}).Env
	changed := outer.Without(shareVar).With(shareVar + "=" + outer.Get(shareVar) + " asked=count:__main__")
	Equal(t, "the inner share", task.PlanEnv(changed, EnvOptions{}).Env.Get(shareVar), "")
}
