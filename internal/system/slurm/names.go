package slurm

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"
)

// MaxComponents is Slurm's limit on the components of a heterogeneous job.
const MaxComponents = 128

// unnumberedSteps are in the order of their ids, which are -6 to -3 as signed 32-bit numbers. TBD is a step that is pending.
var unnumberedSteps = []string{StepInteractive, StepBatch, StepExtern, "TBD"}

// ErrNoJobName means that a word does not even look like a job.
var ErrNoJobName = errors.New("not a job id")

// JobName is a job, or part of one, in any form that squeue and sacct print.
type JobName struct {
	// Number is that of a job, an array, or a heterogeneous job's first component. It may also be a SLUID.
	Number string
	// Elements is like 4 or 1,3,5-9:2, and is "" unless some of an array's are named.
	Elements string
	// Component is the 1 in 123+1, or "".
	Component string
	// Step is a number, a name such as batch, or "".
	Step string
}

// ParseJobName fails with ErrNoJobName, or else says what is wrong with a word that was meant for a job.
func ParseJobName(word string) (JobName, error) {
	if isCutShort(word) {
		return JobName{}, fmt.Errorf("%q is cut short; name the whole job, or take its id from sacct -P or squeue -r -o %%i", word)
	}
	var name JobName
	job, step, hasStep := strings.Cut(word, ".")
	name.Step = parseStep(step)
	job, component, hasComponent := strings.Cut(job, "+")
	number, elements, inArray := strings.Cut(job, "_")
	name.Number = number
	name.Component = component
	isValid := isDigits(number) || isSLUID(job) && !hasComponent
	switch {
	case hasComponent:
		isValid = isValid && !inArray && isDigits(component)
	case inArray && elements != "*":
		name.Elements = parseElements(elements)
		isValid = isValid && name.Elements != ""
	}
	if !isValid || hasStep && name.Step == "" {
		return JobName{}, ErrNoJobName
	}
	return name, nil
}

// isCutShort knows the marks of a column that was too narrow. What is left of a step's name is still enough.
func isCutShort(word string) bool {
	if word == "" || !isDigits(word[:1]) || strings.Trim(word, "0123456789_[]-,:%.+") != "" {
		return false
	}
	return strings.HasSuffix(word, "+") || strings.Contains(word, "_[") && (strings.Contains(word, "...") || !strings.Contains(word, "]"))
}

// isSLUID knows the ids that Slurm gives each attempt of a job: an s, and 64 bits in Crockford's base 32.
func isSLUID(word string) bool {
	digits, found := strings.CutPrefix(word, "s")
	return found && len(digits) == 13 && digits[0] <= 'F' && strings.Trim(digits, sluidDigits) == ""
}

const sluidDigits = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"

// parseElements reads 4 or [1,3,5-9:2%2]. It returns "" for anything else.
func parseElements(text string) string {
	if isDigits(text) {
		return text
	}
	list, isOpened := strings.CutPrefix(text, "[")
	list, isClosed := strings.CutSuffix(list, "]")
	// What follows a % is how many may run at once.
	list, throttle, hasThrottle := strings.Cut(list, "%")
	if !isOpened || !isClosed || hasThrottle && !isDigits(throttle) {
		return ""
	}
	for span := range strings.SplitSeq(list, ",") {
		_, stride, hasStride := strings.Cut(span, ":")
		if first, last, _ := parseSpan(span); first > last || hasStride && !isDigits(stride) {
			return ""
		}
	}
	return list
}

// parseStep returns a step as its runs record it, or "". The components of a step, such as 0+1, are one step.
func parseStep(text string) string {
	step, component, hasPlus := strings.Cut(text, "+")
	isCut := hasPlus && component == ""
	for i, name := range unnumberedSteps {
		id := i - 6
		isByID := text == strconv.Itoa(id) || text == strconv.FormatInt(math.MaxUint32+1+int64(id), 10)
		if text == name || isByID || isCut && step != "" && strings.HasPrefix(name, step) {
			return name
		}
	}
	if text == StepShell || isLaunchersStep(text) || isDigits(step) && (!hasPlus || isDigits(component)) {
		return step
	}
	return ""
}

// ID is the name without its step.
func (n JobName) ID() string {
	if n.Component != "" {
		return n.Number + "+" + n.Component
	}
	return Listed{Job: n.Number, Elements: n.Elements}.Name()
}

func (n JobName) String() string {
	if n.Step == "" {
		return n.ID()
	}
	return n.ID() + "." + n.Step
}

// IsSLUID reports whether only Slurm can tell which job this is. See Client.Resolve.
func (n JobName) IsSLUID() bool { return isSLUID(n.Number) }

// IsList reports whether it names an array's elements as in 123_[1-4].
func (n JobName) IsList() bool { return n.Elements != "" && !isDigits(n.Elements) }

// IsExtern reports whether it names the extern step, which lasts as long as the job and stands for all of it.
func (n JobName) IsExtern() bool { return n.Step == StepExtern }

// Indexes yields the elements that are named.
func (n JobName) Indexes() iter.Seq[int] { return Listed{Elements: n.Elements}.Indexes() }

// Covers reports whether a job that is listed as 123, 123_4 or 123+1 is among those named.
func (n JobName) Covers(listed string) bool {
	switch {
	case n.Component != "":
		return listed == n.ID()
	case n.Elements != "":
		return Listed{Job: n.Number, Elements: n.Elements}.Includes(listed)
	}
	return true
}

// ForSlurm is what squeue's --jobs takes in every release. That may list more jobs than are named.
func (n JobName) ForSlurm() string {
	if n.IsList() || n.Component != "" {
		return n.Number
	}
	return n.ID()
}

// Component finds the place of a task's node in its heterogeneous job. It is 0 in any other job.
func (env Env) Component(task Task) int {
	// The variables may be those of a job that submitted this one.
	if env("SLURM_JOB_ID_HET_GROUP_0") != task.ID {
		return 0
	}
	for component := range MaxComponents {
		group := "_HET_GROUP_" + strconv.Itoa(component)
		id := env("SLURM_JOB_ID" + group)
		if id == "" {
			break
		}
		// The components of a heterogeneous step in a plain job all have that job's id.
		if nodes, _ := ExpandList(env("SLURM_JOB_NODELIST" + group)); id != task.ID && slices.Contains(nodes, task.Node) {
			return component
		}
	}
	return 0
}

// ComponentOf is the place of the job with an id of its own in the heterogeneous job that leader begins, or 0.
// Slurm numbers the components one after the other.
func ComponentOf(leader, own string) int {
	first, err := strconv.Atoi(leader)
	id, _ := strconv.Atoi(own)
	if err != nil || id < first || id-first >= MaxComponents {
		return 0
	}
	return id - first
}
