package limits

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
)

const (
	// markVar lists what gpuwrap has set, as a URL query. srun hands the
	// environment down, and only this tells an outer task's values from the user's.
	markVar = "GPUWRAP_SET"
	// taskKey is the entry that names the task for which they were set.
	taskKey = "task"
	pathVar = "PYTHONPATH"
)

func firstEntry(path string) string {
	first, _, _ := strings.Cut(path, ":")
	return first
}

func (t Task) name() string {
	if t.Slurm == nil {
		return "local"
	}
	return fmt.Sprintf("%s.%s.%d", t.Slurm.ID, t.Slurm.Step, t.Slurm.Task)
}

func (t Task) mark(env environ.List, variables []Variable) environ.List {
	marks, _ := url.ParseQuery(env.Get(markVar))
	for _, variable := range variables {
		if variable.Name == pathVar {
			marks.Set(pathVar, firstEntry(variable.Value))
		} else if !variable.Kept {
			marks.Set(variable.Name, variable.Value)
		}
	}
	if len(marks) == 0 {
		return env
	}
	marks.Set(taskKey, t.name())
	return env.With(markVar + "=" + marks.Encode())
}

// undo returns the environment without what an outer gpuwrap set. A value that
// has been changed since is the user's, and stays.
func (t Task) undo(env environ.List) environ.List {
	marks, _ := url.ParseQuery(env.Get(markVar))
	env, sameTask := env.Without(markVar), marks.Get(taskKey) == t.name()
	marks.Del(taskKey)
	for name := range marks {
		value, isSet := env.Lookup(name)
		switch {
		case sameTask && slices.Contains(distributedVars, name):
			continue // the task's rank still holds
		case name == pathVar:
			entries := slices.DeleteFunc(strings.Split(value, ":"), func(entry string) bool { return entry == marks.Get(pathVar) })
			if env = env.Without(pathVar); isSet && len(entries) > 0 {
				env = env.With(pathVar + "=" + strings.Join(entries, ":"))
			}
		case name == shareVar:
			env = env.Without(name) // gpuwrap's own Python code adds to it
		case value == marks.Get(name):
			env = env.Without(name)
		}
		marks.Del(name)
	}
	if len(marks) > 0 {
		env = env.With(markVar + "=" + marks.Encode())
	}
	return env
}
