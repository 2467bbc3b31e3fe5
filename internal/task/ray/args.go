package ray

import (
	"errors"
	"slices"
	"strings"
)

// The options of "ray start" that gpuwrap has to know of, if the user gives them.
const (
	ipFlag      = "--node-ip-address"
	tempDirFlag = "--temp-dir"
	portFlag    = "--port"
	headFlag    = "--head"
)

// headOnlyFlags take a value. Ray refuses them, or warns, on any node but the head.
var headOnlyFlags = []string{portFlag, tempDirFlag, "--include-dashboard", "--system-config", "--redis-shard-ports"}

// Args are options of "ray start". Every task of a step usually gets the same ones.
type Args []string

// value returns the last value that is given to a flag, as that is the one that Ray takes.
func (a Args) value(flag string) (value string, isGiven bool) {
	for i, arg := range a {
		if joined, found := strings.CutPrefix(arg, flag+"="); found {
			value = joined
			isGiven = true
		} else if arg == flag && i+1 < len(a) {
			value = a[i+1]
			isGiven = true
		}
	}
	return value, isGiven
}

// without leaves out flags that take a value, with their values.
func (a Args) without(flags ...string) Args {
	var kept Args
	for i := 0; i < len(a); i++ {
		name, _, isJoined := strings.Cut(a[i], "=")
		if !slices.Contains(flags, name) {
			kept = append(kept, a[i])
		} else if !isJoined {
			i++
		}
	}
	return kept
}

// forTask returns what a task passes on to Ray as it is. The node's address and the
// head's port are left out, since gpuwrap passes those on itself.
func (a Args) forTask(task int) Args {
	own := a.without(ipFlag, portFlag)
	if task > 0 {
		own = own.without(headOnlyFlags...)
	}
	return slices.DeleteFunc(own, func(arg string) bool { return arg == headFlag })
}

// check refuses what no cluster of gpuwrap's can follow.
func (a Args) check() error {
	if _, isGiven := a.value("--address"); isGiven {
		return errors.New("--ray starts a cluster of its own, so --address cannot name another; to join one, run: gpuwrap -- ray start --block --address=ADDRESS")
	}
	return nil
}
