package measure

import (
	"slices"
	"strconv"
	"strings"
	"sync"
)

// nameID stands for a name in a record. It is 0 for a name that found no room.
type nameID int32

const (
	maxTableBytes = 4 << 20
	// A family of up to fewMembers, such as "layer 1" and "layer 2", is kept apart.
	fewMembers = 4
)

// nameTable numbers the names of one trace, and gathers numbered ranges into families.
type nameTable struct {
	mutex sync.Mutex
	ids   map[string]nameID
	texts []string
	bytes int
	// members has each family's first few names. Only the goroutine that reads the ranges uses it.
	members map[string][]string
}

func newNameTable() *nameTable {
	return &nameTable{ids: map[string]nameID{}, texts: []string{otherNames}, members: map[string][]string{}}
}

// idOf keeps half of its room for the names that have proved heavy.
func (t *nameTable) idOf(name string, isHeavy bool) nameID {
	const overhead = 64
	name = shortened(name)
	t.mutex.Lock()
	defer t.mutex.Unlock()
	id, known := t.ids[name]
	if !known && (t.bytes < maxTableBytes/2 || isHeavy && t.bytes < maxTableBytes) {
		id = nameID(len(t.texts))
		t.ids[name] = id
		t.texts = append(t.texts, name)
		t.bytes += len(name) + overhead
	}
	return id
}

// withoutOperatorNumbers drops what emit_nvtx adds to a name, as in "aten::mm, seq = 4, op_id = 90".
func withoutOperatorNumbers(name string) string {
	for _, addition := range []string{", seq = ", ", op_id = ", ", sizes = "} {
		name, _, _ = strings.Cut(name, addition)
	}
	return name
}

func isLetterAt(name string, at int) bool {
	return at >= 0 && at < len(name) && 'a' <= name[at]|0x20 && name[at]|0x20 <= 'z'
}

// familyOf puts N for each number that stands by itself: "step 31" gives "step N", and "conv2d" stays. It also returns the first number, or -1.
func familyOf(name string) (family string, number int64) {
	number = -1
	var built []byte
	copied := 0
	for start := 0; start < len(name); start++ {
		end := start
		for end < len(name) && '0' <= name[end] && name[end] <= '9' {
			end++
		}
		if end == start {
			continue
		}
		followsStep := strings.HasSuffix(name[:start], "tep") || strings.HasSuffix(name[:start], "ter")
		if !isLetterAt(name, end) && (!isLetterAt(name, start-1) || followsStep) {
			built = append(append(built, name[copied:start]...), 'N')
			copied = end
			if number < 0 {
				number, _ = strconv.ParseInt(name[start:min(end, start+15)], 10, 64) // fifteen digits always fit
			}
		}
		start = end
	}
	if built == nil {
		return name, number
	}
	return string(built) + name[copied:], number
}

// countedAs returns the name under which a range is counted: its own, until its family has more than a few members.
func (t *nameTable) countedAs(name, family string) string {
	members, known := t.members[family]
	switch {
	case name == family || slices.Contains(members, name):
		return name
	case len(members) > fewMembers || !known && len(t.members) >= maxNames/fewMembers:
		return family
	}
	t.members[family] = append(members, name)
	return name
}

// finalName is the family's, if that has grown large since the name was counted.
func (t *nameTable) finalName(name string) string {
	if family, _ := familyOf(name); len(t.members[family]) > fewMembers {
		return family
	}
	return name
}

func (t *nameTable) regroup(tallies []Tally) Tallies {
	grouped := Tallies{}
	for _, tally := range tallies {
		grouped.get(t.finalName(tally.Name)).add(tally)
	}
	return grouped
}

// numbered is the name of one member of a family.
func numbered(family string, number int64) string {
	at := strings.LastIndexByte(family, 'N')
	if at < 0 || isLetterAt(family, at+1) {
		return family + " " + strconv.FormatInt(number, 10)
	}
	return family[:at] + strconv.FormatInt(number, 10) + family[at+1:]
}
