package render

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/analysis/code"
	"github.com/gpuwrap/gpuwrap/internal/base/text"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	"github.com/gpuwrap/gpuwrap/internal/stored/stacks"
)

// flameBox is what a box of a flame graph stands for. One with no file is a remark, such as a thread's state.
type flameBox struct {
	job.Frame
	isOwn bool
}

// boxesOf turns a stack round, so that its outermost frame is first.
func boxesOf(frames []job.Frame, lane stacks.Lane, state stacks.State) []flameBox {
	// The deepest stack that the sampler keeps is within this.
	const maxDepth = 300
	if len(frames) == 0 {
		words := string(state)
		if state == stacks.Disk {
			words = "waiting for disk"
		}
		return []flameBox{{Frame: job.Frame{Function: lane.Program}}, {Frame: job.Frame{Function: words}}}
	}
	// Only the whole stack shows whether code from python -c, or from an installed program, is the user's.
	own := code.Locate(frames).Own
	current := first(code.Current(frames), maxDepth)
	boxes := make([]flameBox, 0, len(current))
	for _, frame := range slices.Backward(current) {
		boxes = append(boxes, flameBox{frame, code.IsOwn(frame) || own != nil && frame.File == own.File})
	}
	return boxes
}

// flameNode is a box, with the time that threads spent in it and below it.
type flameNode struct {
	flameBox
	total, running, disk time.Duration
	children             map[job.Frame]*flameNode
}

func (n *flameNode) child(box flameBox) *flameNode {
	if n.children == nil {
		n.children = map[job.Frame]*flameNode{}
	}
	found := n.children[box.Frame]
	if found == nil {
		found = &flameNode{flameBox: box}
		n.children[box.Frame] = found
	}
	found.isOwn = found.isOwn || box.isOwn
	return found
}

func (n *flameNode) add(boxes []flameBox, state stacks.State, spent time.Duration) {
	n.total += spent
	switch state {
	case stacks.Running:
		n.running += spent
	case stacks.Disk:
		n.disk += spent
	default:
	}
	if len(boxes) > 0 {
		n.child(boxes[0]).add(boxes[1:], state, spent)
	}
}

func (n *flameNode) merge(other *flameNode) {
	n.total += other.total
	n.running += other.running
	n.disk += other.disk
	for _, child := range other.children {
		n.child(child.flameBox).merge(child)
	}
}

// prune keeps the widest boxes, up to a limit. Their widths stay as they are.
func (n *flameNode) prune(limit int) {
	// Level by level, so that among boxes of equal width a caller comes before what it calls.
	all := []*flameNode{n}
	for next := 0; next < len(all); next++ {
		all = append(all, all[next].sortedChildren()...)
	}
	if len(all) <= limit {
		return
	}
	slices.SortStableFunc(all, func(a, b *flameNode) int { return cmp.Compare(b.total, a.total) })
	kept := map[*flameNode]bool{}
	for _, node := range all[:limit] {
		kept[node] = true
	}
	for node := range kept {
		maps.DeleteFunc(node.children, func(_ job.Frame, child *flameNode) bool { return !kept[child] })
	}
}

func (n *flameNode) sortedChildren() []*flameNode {
	return slices.SortedFunc(maps.Values(n.children), func(a, b *flameNode) int {
		return cmp.Or(strings.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), strings.Compare(a.Function, b.Function))
	})
}

// flameData is what flame.js reads.
type flameData struct {
	Texts []string `json:"texts"`
	// Frames has four numbers for each: its file and function in Texts, its line, and 1 if it is the user's own.
	Frames []int `json:"frames"`
	// Graphs has five numbers for each box of each panel, callers first: its depth,
	// its place in Frames, and its milliseconds in all, running and waiting for disk.
	Graphs [][panelCount][]int64 `json:"graphs"`

	textNumbers  map[string]int
	frameNumbers map[flameBox]int
	textBytes    int
}

func newFlameData() *flameData {
	return &flameData{textNumbers: map[string]int{}, frameNumbers: map[flameBox]int{}}
}

func (d *flameData) flatten(numbers []int64, node *flameNode, depth int64) []int64 {
	frame := int64(d.numberFrame(node.flameBox))
	numbers = append(numbers, depth, frame, node.total.Milliseconds(), node.running.Milliseconds(), node.disk.Milliseconds())
	for _, child := range node.sortedChildren() {
		if child.total >= time.Millisecond {
			numbers = d.flatten(numbers, child, depth+1)
		}
	}
	return numbers
}

func (d *flameData) numberFrame(box flameBox) int {
	number, isKnown := d.frameNumbers[box]
	if !isKnown {
		number = len(d.frameNumbers)
		d.frameNumbers[box] = number
		own := 0
		if box.isOwn {
			own = 1
		}
		d.Frames = append(d.Frames, d.numberText(box.File), d.numberText(box.Function), box.Line, own)
	}
	return number
}

func (d *flameData) numberText(words string) int {
	const maxTextBytes, maxWidth = 256 << 10, 200
	if _, isKnown := d.textNumbers[words]; !isKnown && d.textBytes > maxTextBytes {
		words = "…"
	}
	number, isKnown := d.textNumbers[words]
	if isKnown {
		return number
	}
	shown := []rune(text.Printable(words))
	// The end of a path is the part that matters.
	if len(shown) > maxWidth {
		shown = append([]rune("…"), shown[len(shown)-maxWidth:]...)
	}
	d.textNumbers[words] = len(d.Texts)
	d.Texts = append(d.Texts, string(shown))
	d.textBytes += len(string(shown))
	return len(d.Texts) - 1
}
