// Package container tells where a path of the caller's lies on the node, when the caller is in a container.
package container

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// Fate is what becomes of the files at a path once the container has ended.
type Fate int

const (
	// OnNode is a directory that the node has too.
	OnNode Fate = iota
	// Elsewhere is a mounted directory whose name on the node is not known.
	Elsewhere
	// Lost is the container's own image or memory.
	Lost
)

// View compares the caller's mounts with the node's.
type View struct{ inside, outside table }

// Find returns false outside a container. nodePID is a process that is known to be outside, or 0.
func Find(procfs proc.FS, nodePID int) (View, bool) {
	if nodePID == 0 && !procfs.HasOwnUserNamespace() {
		return View{}, false
	}
	view := View{inside: procfs.Mounts(os.Getpid()), outside: procfs.Mounts(nodePID)}
	own := view.inside.holder("/")
	if len(view.outside) == 0 {
		// enroot unpacks an image into a directory, and makes that the root.
		return view, procfs.HasOwnUserNamespace() && own.Root != "/" && own.Root != ""
	}
	nodes := view.outside.holder("/")
	return view, own.Root != "" && (own.Device != nodes.Device || own.Root != nodes.Root)
}

// Locate takes an absolute path, which need not exist yet. onNode is its name outside, if its fate is OnNode.
func (v View) Locate(path string) (onNode string, fate Fate) {
	path = followLinks(path)
	image := v.inside.holder("/")
	mount := v.inside.holder(path)
	inFileSystem := rebase(path, mount.Point, mount.Root)
	if mount.Device == image.Device && isWithin(inFileSystem, image.Root) {
		return "", Lost
	}
	var names []string
	for _, outer := range v.outside {
		if outer.Device != mount.Device || !isWithin(inFileSystem, outer.Root) {
			continue
		}
		if name := rebase(inFileSystem, outer.Root, outer.Point); v.outside.holder(name).ID == outer.ID {
			names = append(names, name)
		}
	}
	switch {
	case slices.Contains(names, path):
		return path, OnNode
	case len(names) > 0:
		// Of several mounts of one file system, the most direct is likely the one that users know.
		return slices.MinFunc(names, func(a, b string) int { return len(a) - len(b) }), OnNode
	case mount.Type == "tmpfs":
		return "", Lost
	}
	return "", Elsewhere
}

// table is one process's mounts.
type table []proc.Mount

// holder follows a path through the tree of mounts, as the kernel does. Their order says nothing of which covers which.
func (t table) holder(path string) (current proc.Mount) {
	isListed := make(map[string]bool, len(t))
	for _, mount := range t {
		isListed[mount.ID] = true
	}
	for range t {
		var next proc.Mount
		for _, mount := range t {
			isTop := !isListed[mount.Parent] || mount.Parent == mount.ID
			isBelow := mount.Parent == current.ID && !isTop || current.ID == "" && isTop
			if isBelow && isWithin(path, mount.Point) && (next.ID == "" || len(mount.Point) < len(next.Point)) {
				next = mount
			}
		}
		if next.ID == "" {
			break
		}
		current = next
	}
	return current
}

func isWithin(path, dir string) bool {
	return dir == "/" || path == dir || strings.HasPrefix(path, dir+"/")
}

// rebase moves a path that is within one directory to another.
func rebase(path, from, to string) string {
	return filepath.Join(to, strings.TrimPrefix(path, from))
}

// followLinks resolves the part of a path that exists.
func followLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil || path == filepath.Dir(path) {
		return filepath.Join("/", resolved)
	}
	return filepath.Join(followLinks(filepath.Dir(path)), filepath.Base(path))
}
