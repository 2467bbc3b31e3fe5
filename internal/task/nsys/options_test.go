package nsys

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestOptionsFollowTheHelpText(t *testing.T) {
	const common = "\t-t, --trace=\n\t   Unlike\n\t   --sample, this is prose\n\t--cpuctxsw=\n"
	for _, c := range []struct{ name, help, commandLine string }{
		{"up to 2024.4", "\t--gpu-metrics-device=", "--cpuctxsw=none --gpu-metrics-device=all -t cuda"},
		{"from 2024.6", "\t--gpu-metrics-devices=", "--cpuctxsw=none --gpu-metrics-devices=cuda-visible -t cuda"},
	} {
		t.Run(c.name, func(t *testing.T) {
			got := parseHelp(common + c.help).collection(Options{Counters: true, Extra: []string{"-t", "cuda"}})
			Equal(t, "the command line", strings.Join(words(got), " "), c.commandLine)
		})
	}
}

func TestAnyArgumentsReachNsysUnchanged(t *testing.T) {
	pieces := []string{"-", "--", "-t", "--trace", "=", "cuda", ",", "", "é"}
	random := rand.New(rand.NewPCG(1, 1))
	for range Rounds(5000) {
		args := make([]string, random.IntN(5))
		for i := range args {
			args[i] = pieces[random.IntN(len(pieces))] + pieces[random.IntN(len(pieces))]
		}
		known := parseHelp(strings.Join(args, " "))
		if got := words(known.split(args)); !slices.Equal(got, args) {
			t.Fatalf("%q becomes %q", args, got)
		}
	}
}

func TestCheckArgs(t *testing.T) {
	Must(t, CheckArgs([]string{"--trace=cuda", "-s", "none", "-tnvtx", "--cudabacktrace", "all"}))
	for _, c := range []struct{ name, args, want string }{
		{"an option that gpuwrap replaces", "--duration=5", "use --duration"},
		{"its short form", "-d5", "use --duration"},
		{"an option that would end the job", "--kill sigterm", "--kill"},
		{"a program", "python", `"python" is not an option`},
		{"a program after a value", "-t cuda python", `"python" is not an option`},
		{"a program after an assignment", "--trace=cuda python", `"python" is not an option`},
		{"the end of the options", "--", `"--" is not an option`},
	} {
		t.Run(c.name, func(t *testing.T) { Fails(t, CheckArgs(strings.Fields(c.args)), c.want) })
	}
}
