package trace

// names interns the texts of a JSON trace, so that each costs one allocation and has
// one id. Past a bound on its memory, new texts get the id 0.
type names struct {
	known map[string]name
	bytes int
}

type name struct {
	text string
	id   int
}

func (n *names) intern(text []byte) name {
	const maxBytes = 4 << 20
	if found, known := n.known[string(text)]; known {
		return found
	}
	added := name{text: string(text)}
	if n.bytes >= maxBytes {
		return added
	}
	if n.known == nil {
		n.known = map[string]name{}
	}
	added.id = len(n.known) + 1
	n.known[added.text] = added
	n.bytes += len(text) + overheadPerName
	return added
}
