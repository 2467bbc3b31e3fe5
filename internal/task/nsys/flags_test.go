package nsys

import (
	"strings"
	"testing"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestFlagsFollowTheHelpText(t *testing.T) {
	const common = "\t-t, --trace=\n\t   Unlike\n\t   --sample, this is prose\n\t--cpuctxsw=\n"
	for help, want := range map[string]string{
		"\t--gpu-metrics-device=":  "--cpuctxsw=none --gpu-metrics-device=all -t cuda",
		"\t--gpu-metrics-devices=": "--cpuctxsw=none --gpu-metrics-devices=cuda-visible -t cuda",
	} {
		got := parseHelp(common + help).collection(Options{Counters: true, Extra: []string{"-t", "cuda"}})
		Equal(t, "options", strings.Join(words(got), " "), want)
	}
}

func TestCandidatesComeInOrder(t *testing.T) {
	root := Tree(t, map[string]string{
		"module/nsys": "#!", "opt/nvidia/nsight-systems/2024.1/bin/nsys": "#!", "opt/nvidia/nsight-systems/2025.3/bin/nsys": "#!",
		"opt/nvidia/nsight-compute/2025.3/host/target-linux-x64/nsys": "#!", "usr/bin/nsys": "not executable",
	})
	found := strings.Join(Candidates(root, Getenv("PATH=.:"+root+"/module")), " ")
	Equal(t, "candidates", strings.ReplaceAll(found, root, ""),
		"/module/nsys /opt/nvidia/nsight-systems/2025.3/bin/nsys /opt/nvidia/nsight-systems/2024.1/bin/nsys /opt/nvidia/nsight-compute/2025.3/host/target-linux-x64/nsys")
}
