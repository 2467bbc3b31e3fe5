package trace

import "github.com/gpuwrap/gpuwrap/internal/analysis/sqlite"

// An export's names are held in memory within these bounds. The rest are looked up in the file.
const (
	maxHeldID    = 1 << 18
	maxHeldBytes = 12 << 20
	// maxRecentBytes bounds those that were looked up of late.
	maxRecentBytes = 2 << 20
)

// exportNames is the table StringIds. A copy shares what is held, and can serve another goroutine if it is made before any look-up.
type exportNames struct {
	db        *sqlite.DB
	canSearch bool
	// held is indexed by id.
	held []string
	// others has what held does not, in a table that cannot be searched by id.
	others      map[int64]string
	finder      *sqlite.Finder
	recent      map[int64]string
	recentBytes int
}

const overheadPerName = 64

func (e *export) readStrings() {
	n := &e.names
	n.db = e.db
	n.others = map[int64]string{}
	n.canSearch = e.db.IsKeyedBy("StringIds", "id")
	bytes := 0
	e.scan("StringIds", "id value", func(row *sqlite.Row) {
		id := row.Int(0)
		isLow := id >= 0 && id < maxHeldID
		if bytes >= maxHeldBytes || !isLow && n.canSearch {
			return
		}
		text := row.Text(1)
		bytes += len(text)
		if !isLow {
			n.others[id] = text
			bytes += overheadPerName
			return
		}
		if missing := int(id) + 1 - len(n.held); missing > 0 {
			n.held = append(n.held, make([]string, missing)...)
		}
		n.held[id] = text
	})
}

// name returns a text from the table of names, and its Event.NameID.
func (e *export) name(id int64) (string, int) {
	if id >= 0 && id < int64(len(e.names.held)) {
		return e.names.held[id], int(id) + 1
	}
	return e.names.lookUp(id), 0
}

func (n *exportNames) lookUp(id int64) string {
	if !n.canSearch {
		return n.others[id]
	}
	if text, known := n.recent[id]; known {
		return text
	}
	if n.finder == nil {
		n.finder = n.db.NewFinder("StringIds", []string{"value"})
	}
	if n.recent == nil || n.recentBytes > maxRecentBytes {
		n.recent = map[int64]string{}
		n.recentBytes = 0
	}
	text := ""
	_ = n.finder.Find(id, func(row *sqlite.Row) { text = row.Text(0) }) // the scan of the table has reported any damage
	n.recent[id] = text
	n.recentBytes += len(text) + overheadPerName
	return text
}
