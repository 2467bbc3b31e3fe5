// Package kernels says what a kernel's name gives away: its class, its precision and the framework that it is from.
// All that it knows of libraries is in patterns.go.
package kernels

import (
	"slices"
	"strings"
	"unicode"
)

// Class is the kind of work that a kernel does.
type Class uint8

// The classes.
const (
	Other Class = iota
	GEMM
	Convolution
	Attention
	Elementwise
	Reduction
	Layout
	Optimizer
	Communication
	// Classes is how many there are.
	Classes
)

var classKeys = [Classes]string{"other", "gemm", "convolution", "attention", "elementwise", "reduction", "layout", "optimizer", "communication"}

// Key is the class's name in JSON.
func (c Class) Key() string { return classKeys[c] }

// ClassOfKey is Other for a key that this release does not know.
func ClassOfKey(key string) Class { return Class(max(slices.Index(classKeys[:], key), 0)) }

// Label puts a class's key in words.
func Label(key string) string {
	switch key {
	case GEMM.Key():
		return "GEMM"
	case Reduction.Key():
		return "reduction and normalisation"
	}
	return key
}

// Precision is how a kernel multiplies, where it could do so faster.
type Precision uint8

// The precisions.
const (
	AsFastAsKnown Precision = iota
	PlainFP32               // without the tensor cores
	TF32
	FP32Attention
)

// Origin is a framework or a language.
type Origin string

// The origins. No kernel's name gives away the last two.
const (
	PyTorch Origin = "pytorch"
	JAX     Origin = "jax"
	OpenMP  Origin = "openmp"
	OpenACC Origin = "openacc"
	// Python is any other program that Python runs, and Compiled one that it does not.
	Python   Origin = "python"
	Compiled Origin = "compiled"
)

// Traits is all that follows from a name.
type Traits struct {
	Class     Class
	Precision Precision
	// IsUnfused marks a single elementwise operation or change of layout, which a compiler could join to its neighbours.
	IsUnfused bool
	OnlyWaits bool
	Origin    Origin
}

// Describe reads a kernel's name.
func Describe(name string) Traits {
	const longest = 2000
	name = demangled(name)
	name = strings.ToLower(name[:min(len(name), longest)])
	t := Traits{Class: classOf(name), OnlyWaits: matches(name, waitingKernels), Origin: originOf(name)}
	switch t.Class {
	case GEMM, Convolution, Attention:
		t.Precision = precisionOf(name, t.Class)
	case Elementwise, Layout:
		t.IsUnfused = !matches(name, fusedKernels)
	default:
	}
	return t
}

func matches(name, parts string) bool {
	for part := range strings.SplitSeq(parts, " ") {
		if part[0] == '^' && strings.HasPrefix(name, part[1:]) || strings.Contains(name, part) {
			return true
		}
	}
	return false
}

// classOf tries the function's own name first, as its template arguments and parameters may name anything.
func classOf(name string) Class {
	function := fromFunction(name)
	tries := []string{function}
	if end := strings.IndexAny(function, "<("); end > 0 {
		tries = []string{function[:end], function}
	}
	for _, text := range tries {
		for _, p := range patterns {
			if matches(text, p.parts) {
				return p.class
			}
		}
	}
	return Other
}

func precisionOf(name string, class Class) Precision {
	switch {
	case class == Attention && matches(strings.ReplaceAll(name, " ", ""), fp32AttentionKernels):
		return FP32Attention
	case class == Attention:
	case strings.Contains(name, "tf32"), strings.Contains(name, "cijk_") && matches(name, tensileFP32Kernels):
		return TF32
	case matches(name, narrowTypes) || matches(name, otherTypes):
	case matches(name, tf32Kernels):
		return TF32
	case matches(name, plainFP32Kernels) && !matches(name, tensorCoreKernels):
		return PlainFP32
	}
	return AsFastAsKnown
}

func originOf(name string) Origin {
	for _, o := range origins {
		if matches(name, o.parts) {
			return o.origin
		}
	}
	if strings.Contains(name, "_fusion") && matches(name, "^loop_ ^input_") {
		return JAX
	}
	// NVIDIA's compilers name an OpenACC region after its function and line, as in main_46_gpu.
	function, _, _ := strings.Cut(name, "(")
	if rest, found := strings.CutSuffix(function, "_gpu"); found && strings.HasSuffix(strings.TrimRightFunc(rest, unicode.IsDigit), "_") {
		return OpenACC
	}
	return ""
}
