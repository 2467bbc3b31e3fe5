package fleet

import (
	"cmp"
	"slices"
	"strconv"
)

type nodeKey struct{ cluster, node nameID }

// cardLabel is what one line says about which card it means. gpu is noName if only the minor number tells.
type cardLabel struct {
	gpu, model nameID
	minor      int64
}

type cardKey struct {
	nodeKey
	cardLabel
}

// cardName is what a card is listed under.
type cardName struct {
	nodeKey
	gpu string
}

// namedCard is a card's faults under all of its labels.
type namedCard struct {
	cardFaults
	model string
}

// byCard joins the labels of each card. It goes by the UUID, since a card that replaces another takes over its minor number.
func (b faultBook) byCard(names []string) map[cardName]*namedCard {
	byNode := map[nodeKey][]cardKey{}
	for key := range b.cards {
		byNode[key.nodeKey] = append(byNode[key.nodeKey], key)
	}
	cards := map[cardName]*namedCard{}
	for key, faults := range b.cards {
		card := entryOf(cards, cardName{nodeKey: key.nodeKey, gpu: b.nameOf(key, byNode[key.nodeKey], names)})
		card.absorb(faults)
		card.model = max(card.model, names[key.model])
	}
	return cards
}

// nameOf gives a card that has only a minor number the UUID whose faults under that number are nearest in time.
func (b faultBook) nameOf(key cardKey, onItsNode []cardKey, names []string) string {
	if key.gpu != noName {
		return names[key.gpu]
	}
	candidates := slices.DeleteFunc(slices.Clone(onItsNode), func(other cardKey) bool { return other.gpu == noName || other.minor != key.minor })
	if len(candidates) == 0 {
		return "nvidia" + strconv.FormatInt(key.minor, 10)
	}
	distance := func(other cardKey) int64 {
		gap := b.cards[other].lastEnd - b.cards[key].lastEnd
		return max(gap, -gap)
	}
	nearest := slices.MinFunc(candidates, func(x, y cardKey) int {
		return cmp.Or(cmp.Compare(distance(x), distance(y)), cmp.Compare(names[x.gpu], names[y.gpu]))
	})
	return names[nearest.gpu]
}
