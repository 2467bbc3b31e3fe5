package fleet

import (
	"strings"
	"sync"
)

// nameID stands for the name of a user, account, partition, cluster, node, model or GPU. A site has few of those.
type nameID int32

// noName stands for "".
const noName nameID = 0

// names gives out the ids. They depend on the order of the lines, so no result may depend on their order.
type names struct {
	mu  sync.Mutex
	ids map[string]nameID
	all []string
}

func newNames() *names { return &names{ids: map[string]nameID{"": noName}, all: []string{""}} }

// add copies a new name, and returns the copy.
func (n *names) add(name string) knownName {
	n.mu.Lock()
	defer n.mu.Unlock()
	id, isKnown := n.ids[name]
	if !isKnown {
		id = nameID(len(n.all))
		n.all = append(n.all, strings.Clone(name))
		n.ids[n.all[id]] = id
	}
	return knownName{name: n.all[id], id: id}
}

// nameCache spares one goroutine the lock.
type nameCache struct {
	shared *names
	all    map[string]knownName
	// recent is faster still. A name's place in it goes by its last bytes, which is where names differ.
	recent [1 << 12]knownName
}

type knownName struct {
	name string
	id   nameID
}

func (n *names) newCache() *nameCache { return &nameCache{shared: n, all: map[string]knownName{}} }

func (c *nameCache) id(name string) nameID {
	place := uint(len(name))
	for i := max(len(name)-5, 0); i < len(name); i++ {
		place = 31*place + uint(name[i])
	}
	known := &c.recent[place%uint(len(c.recent))]
	if known.name != name {
		*known = c.lookUp(name)
	}
	return known.id
}

func (c *nameCache) lookUp(name string) knownName {
	known, isKnown := c.all[name]
	if !isKnown {
		known = c.shared.add(name)
		c.all[known.name] = known
	}
	return known
}
