package limits

import (
	"cmp"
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
)

func (t Task) name() string {
	return fmt.Sprintf("%s.%s.%d", cmp.Or(t.Who.ID, "local"), t.Who.Step, t.Who.Task)
}

// mark lists in markVar the variables that gpuwrap has set, so that an inner gpuwrap can undo them.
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

// Unadjusted returns the environment without all that an outer gpuwrap set, for a task that is yet to be launched.
func Unadjusted(env environ.List) environ.List { return Task{}.undo(env) }

// undo returns the environment without what an outer gpuwrap set. A value that
// has been changed since is the user's, and stays.
func (t Task) undo(env environ.List) environ.List {
	marks, _ := url.ParseQuery(env.Get(markVar))
	env = env.Without(markVar)
	sameTask := marks.Get(taskKey) == t.name()
	marks.Del(taskKey)
	for name := range marks {
		switch {
		case sameTask && slices.Contains(distributedVars, name):
			continue // the task's rank still holds
		case name == pathVar:
			env = withoutPathEntry(env, marks.Get(pathVar))
		case name == shareVar:
			env = env.Without(name) // never the user's, though gpuwrap's Python code changes it
		case env.Get(name) == marks.Get(name):
			env = env.Without(name)
		}
		marks.Del(name)
	}
	if len(marks) > 0 {
		env = env.With(markVar + "=" + marks.Encode())
	}
	return env
}

// withoutPathEntry takes a directory out of PYTHONPATH, and unsets that if nothing else is left.
func withoutPathEntry(env environ.List, dir string) environ.List {
	entries := strings.Split(env.Get(pathVar), ":")
	if !slices.Contains(entries, dir) {
		return env
	}
	others := slices.DeleteFunc(entries, func(entry string) bool { return entry == dir })
	path := strings.Join(others, ":")
	if path == "" {
		return env.Without(pathVar)
	}
	return env.With(pathVar + "=" + path)
}
