package kernels

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/gpuwrap/gpuwrap/internal/base/text"
)

// These are compiled late, because every wrapped task starts this program.
var (
	// literalCast matches the "(int)" of "(int)4".
	literalCast = text.Pattern(`\([a-z ]+\)(-?[0-9])`)
	identifier  = text.Pattern(`[A-Za-z_][A-Za-z0-9_]{2,}`)
)

// shells are the functions that say nothing by themselves, as one of their template arguments is the operation.
const shells = "elementwise_kernel reduce_kernel multi_tensor_apply_kernel ^kernel ^device_kernel ^static_kernel ^fusedkernel ^kentry"

// plumbing lists the words that stand between a shell and its operation.
var plumbing = strings.Fields(`void const unsigned signed int long short char bool float double true false auto operator lambda instance
	array Array tuple Half BFloat16 complex TensorIterator TensorIteratorBase gpu_kernel_impl gpu_kernel_impl_nocast gpu_index_kernel
	BinaryFunctor AUnaryFunctor BUnaryFunctor ReduceOp func_wrapper_t TensorListMetadata TensorListScalarListMetadata
	FusedOptimizerTensorListMetadata OffsetCalculator TrivialOffsetCalculator LoadWithoutCast StoreWithoutCast LoadWithCast
	StoreWithCast enable_sm90_or_later enable_sm80_to_sm89 enable_sm90 distribution_nullary_kernel Kernel_traits`)

// ShortName makes a C++ name fit a table and stay recognisable. It drops the return type, the parameters and the
// namespaces. Template arguments stay, but of a general-purpose kernel's only those that name the operation.
func ShortName(name string) string {
	name = fromFunction(demangled(name))
	short := withoutScopes(name)
	// A name such as "dispatch" says little without its library's.
	for _, library := range []string{"deep_ep::", "dpsk::ep::"} {
		if strings.HasPrefix(name, library) {
			return library + short
		}
	}
	function, _, isTemplate := strings.Cut(short, "<")
	if !isTemplate || !matches(strings.ToLower(function), shells) {
		return short
	}
	operations := operationsIn(name, function)
	if len(operations) == 0 {
		return short
	}
	return function + "<" + strings.Join(operations, ", ") + ">"
}

// demangled is for the names that a profiler's own demangler gave up on. One that has been cut short keeps its first words.
func demangled(name string) string {
	const lengthBits = 12
	if !strings.HasPrefix(name, "_Z") {
		return name
	}
	plain, err := demangle.ToString(name, demangle.MaxLength(lengthBits))
	if err == nil {
		return plain
	}
	var words []string
	rest := strings.TrimPrefix(name[len("_Z"):], "N")
	for {
		afterDigits := strings.TrimLeft(rest, "0123456789")
		length, err := strconv.Atoi(rest[:len(rest)-len(afterDigits)])
		if err != nil || length == 0 || length > len(afterDigits) {
			return cmp.Or(strings.Join(words, "::"), name)
		}
		words = append(words, afterDigits[:length])
		rest = afterDigits[length:]
	}
}

// operationsIn returns the first telling words after a shell's name. A word before "::" is only a namespace,
// except in cuDNN, which calls every operation Kernel_traits.
func operationsIn(name, function string) (words []string) {
	const wanted = 2
	_, name, _ = strings.Cut(name, function+"<")
	name = name[:endOfArguments(name)]
	for _, at := range identifier().FindAllStringIndex(name, -1) {
		word := name[at[0]:at[1]]
		rest := name[at[1]:]
		isScope := strings.HasPrefix(rest, "::") && !strings.HasPrefix(rest, "::Kernel_traits")
		if !isScope && !slices.Contains(plumbing, word) && !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	return words[:min(len(words), wanted)]
}

// endOfArguments finds the bracket that closes a list of template arguments.
func endOfArguments(list string) int {
	depth := 0
	for i := range len(list) {
		switch list[i] {
		case '<':
			depth++
		case '>':
			depth--
		}
		if depth < 0 {
			return i
		}
	}
	return len(list)
}

// fromFunction drops the return type, and the namespaces that have no name.
func fromFunction(name string) string {
	name = strings.ReplaceAll(strings.TrimPrefix(name, "void "), "(anonymous namespace)::", "")
	name = strings.ReplaceAll(name, "<unnamed>::", "")
	if _, rest, found := strings.Cut(name, ">::type "); found && strings.HasPrefix(name, "std::enable_if<") {
		return rest
	}
	return name
}

func withoutScopes(name string) string {
	name = literalCast().ReplaceAllString(name, "$1")
	var short []byte
	depth := 0     // of template arguments
	wordStart := 0 // in short
	for i := 0; i < len(name); i++ {
		switch c := name[i]; {
		case c == '(' && depth == 0 && i > 0:
			return string(short)
		case strings.HasPrefix(name[i:], "::"):
			short = short[:wordStart]
			i++
			continue
		case c == '<':
			depth++
		case c == '>':
			depth--
		}
		short = append(short, name[i])
		if strings.IndexByte("<>(), ", name[i]) >= 0 {
			wordStart = len(short)
		}
	}
	return string(short)
}
