package environ

import (
	"slices"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestLookup(t *testing.T) {
	list := List{"AB=long", "A=first", "A=second", "EMPTY=", "OPTIONS=x=1"}
	for _, c := range []struct {
		name, variable, value string
		set                   bool
	}{
		{"the first of two", "A", "first", true},
		{"an empty value", "EMPTY", "", true},
		{"a value with an equals sign", "OPTIONS", "x=1", true},
		{"a variable that is not set", "B", "", false},
	} {
		t.Run(c.name, func(t *testing.T) {
			value, set := list.Lookup(c.variable)
			Equal(t, "the value", value, c.value)
			Equal(t, "set", set, c.set)
			Equal(t, "Get's value", list.Get(c.variable), c.value)
		})
	}
}

func TestEdits(t *testing.T) {
	base := List{"A=1", "B=2", "A=3", "C=4"}
	before := slices.Clone(base)
	for _, c := range []struct {
		name      string
		got, want []string
	}{
		{"With adds at the end", base.With("D=5"), List{"A=1", "B=2", "A=3", "C=4", "D=5"}},
		{"With replaces every entry of a name", base.With("A=9"), List{"B=2", "C=4", "A=9"}},
		{"Without keeps the order", base.Without("A", "Z"), List{"B=2", "C=4"}},
		{"Names", base.Names(), []string{"A", "B", "A", "C"}},
		{"Dropped ignores values", List{"A=9", "C=4"}.Dropped(base), []string{"B"}},
		{"Changes has new names and new values", List{"B=9", "C=4", "D=5"}.Changes(base), List{"B=9", "D=5"}},
		{"no edit changes the list itself", base, before},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("%s: got %q, want %q", c.name, c.got, c.want)
		}
	}
}

func TestAnEmptiedListIsNotNil(t *testing.T) {
	Equal(t, "an emptied list is nil", List{"A=1"}.Without("A") == nil, false)
	Equal(t, "an edited nil list is nil", List(nil).Without("A") == nil, false)
}
