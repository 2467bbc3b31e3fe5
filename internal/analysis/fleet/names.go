package fleet

import (
	"hash/maphash"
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
func (n *names) add(name string) (id nameID, kept string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	id, isKnown := n.ids[name]
	if !isKnown {
		id = nameID(len(n.all))
		n.all = append(n.all, strings.Clone(name))
		n.ids[n.all[id]] = id
	}
	return id, n.all[id]
}

// nameCache spares one goroutine the lock.
type nameCache struct {
	shared *names
	ids    map[string]nameID
}

func (n *names) newCache() nameCache { return nameCache{shared: n, ids: map[string]nameID{}} }

func (c nameCache) id(name string) nameID {
	id, isKnown := c.ids[name]
	if !isKnown {
		id, name = c.shared.add(name)
		c.ids[name] = id
	}
	return id
}

var hashSeed = maphash.MakeSeed()

func hashOf(job string) uint64 { return maphash.String(hashSeed, job) }
