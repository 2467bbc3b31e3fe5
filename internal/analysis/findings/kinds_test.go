package findings

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestTheManualListsExactlyTheDeclaredFindings(t *testing.T) {
	manual := Content(t, InCheckout("docs/findings.md"))
	var documented []string
	for _, firstCell := range regexp.MustCompile("(?m)^\\| `([^|]*)` \\|").FindAllStringSubmatch(manual, -1) {
		documented = append(documented, strings.Split(firstCell[1], "`, `")...)
	}
	slices.Sort(documented)
	Equal(t, "the manual's list", strings.Join(documented, " "), strings.Join(slices.Sorted(slices.Values(ids)), " "))
}
