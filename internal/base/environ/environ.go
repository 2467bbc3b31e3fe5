// Package environ edits lists of environment variables, keeping their order.
package environ

import (
	"slices"
	"strings"
)

// List holds NAME=VALUE entries. Its methods return changed copies.
type List []string

// Name returns the name in an entry.
func Name(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

// Lookup finds a variable as getenv(3) does.
func (l List) Lookup(name string) (string, bool) {
	for _, entry := range l {
		if key, value, _ := strings.Cut(entry, "="); key == name {
			return value, true
		}
	}
	return "", false
}

// Get returns a variable's value, or "".
func (l List) Get(name string) string {
	value, _ := l.Lookup(name)
	return value
}

// Names lists the variables.
func (l List) Names() []string {
	names := make([]string, len(l))
	for i, entry := range l {
		names[i] = Name(entry)
	}
	return names
}

// With sets each of entries, which go to the end of the list.
func (l List) With(entries ...string) List {
	return append(l.Without(List(entries).Names()...), entries...)
}

// Without unsets each of names. The result is never nil, which os/exec would
// take for the caller's own environment.
func (l List) Without(names ...string) List {
	return slices.DeleteFunc(append(List{}, l...), func(entry string) bool { return slices.Contains(names, Name(entry)) })
}

// WithoutGoTuning unsets what a user has meant for the workload's Go runtime, and not for that of gpuwrap's helpers.
func (l List) WithoutGoTuning() List {
	return l.Without("GOMAXPROCS", "GOGC", "GOMEMLIMIT", "GODEBUG", "GOTRACEBACK")
}

// Dropped returns the names that base has and l lacks.
func (l List) Dropped(base List) []string { return base.Without(l.Names()...).Names() }

// Changes returns the entries that base lacks or has with another value.
func (l List) Changes(base List) List {
	return slices.DeleteFunc(slices.Clone(l), func(entry string) bool { return slices.Contains(base, entry) })
}
