package slurm

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func sameList[T comparable](t *testing.T, what string, got, want []T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func TestExpandList(t *testing.T) {
	for _, c := range []struct {
		name, list string
		want       []string
	}{
		{"empty", "", nil},
		{"one name", "n1", []string{"n1"}},
		{"ranges and names", "a[01-03,7],b", []string{"a01", "a02", "a03", "a7", "b"}},
		{"two brackets in a name", "r[1-2]n[9-10]-ib", []string{"r1n9-ib", "r1n10-ib", "r2n9-ib", "r2n10-ib"}},
		{"padding", "n[098-101]", []string{"n098", "n099", "n100", "n101"}},
		{"spaces and empty entries", "a b,,c", []string{"a", "b", "c"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			names, err := ExpandList(c.list)
			Must(t, err)
			sameList(t, "the names", names, c.want)
		})
	}
}

func TestAMalformedListIsQuoted(t *testing.T) {
	for _, list := range []string{"n[", "n]", "n[[1]]", "n[]", "n[3-1]", "n[a]", "n[1-]", "n[0-999999999]", "a[1-999]b[1-999]"} {
		_, err := ExpandList(list)
		Fails(t, err, list)
	}
}

func TestCountsSurviveCompression(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range Rounds(500) {
		var counts []int
		var items []string
		for range 1 + random.IntN(5) {
			count := random.IntN(300)
			times := 1 + random.IntN(4)
			counts = append(counts, slices.Repeat([]int{count}, times)...)
			items = append(items, strings.TrimSuffix(fmt.Sprintf("%d(x%d)", count, times), "(x1)"))
		}
		got, err := ExpandCounts(strings.Join(items, ","))
		Must(t, err)
		sameList(t, strings.Join(items, ","), got, counts)
	}
}

func TestMalformedCountsGetAnExample(t *testing.T) {
	for _, list := range []string{"", "4,", "4(x", "4(x2", "4(x0)", "-1", "4(x2)x", "1(x999999999)"} {
		_, err := ExpandCounts(list)
		Fails(t, err, "72(x2),36")
	}
}

func TestParsersStayBoundedOnNoise(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range Rounds(20000) {
		noise := make([]byte, random.IntN(12))
		for i := range noise {
			noise[i] = "n[],-019(x) \xff"[random.IntN(13)]
		}
		names, _ := ExpandList(string(noise))
		counts, _ := ExpandCounts(string(noise))
		isUnexpanded := func(name string) bool { return strings.ContainsAny(name, "[], ") }
		if len(names) > maxNames || len(counts) > maxNames || slices.ContainsFunc(names, isUnexpanded) {
			t.Fatalf("%q gives %q and %d", noise, names, counts)
		}
	}
}
