// Package slurm reads what Slurm tells hooks and tasks: environment variables,
// list notations and configuration files. For a user's commands, it also asks Slurm about jobs.
package slurm

import (
	"strconv"
)

// Env looks up an environment variable; os.Getenv is one.
type Env func(name string) string

// First returns the value of the first of names that is set.
func (env Env) First(names ...string) string {
	for _, name := range names {
		if value := env(name); value != "" {
			return value
		}
	}
	return ""
}

// Number returns the first of names that holds a non-negative integer.
func (env Env) Number(names ...string) (int, bool) {
	for _, name := range names {
		if n, err := strconv.ParseUint(env(name), 10, 32); err == nil {
			return int(n), true
		}
	}
	return 0, false
}
