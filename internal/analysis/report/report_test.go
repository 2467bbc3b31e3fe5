package report

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/stored/job"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestEveryCauseHasWordsAndIsInTheManual(t *testing.T) {
	manual := Content(t, InCheckout("docs/tracing.md"))
	causes := regexp.MustCompile(`Cause = "(.*)"`).FindAllStringSubmatch(Content(t, InCheckout("internal/stored/job/tracing.go")), -1)
	Equal(t, "wordings", len(wordings), len(causes))
	for _, cause := range causes {
		Equal(t, cause[1]+" has a remedy", strings.HasSuffix(wordings[job.Cause(cause[1])].remedy, "."), true)
		Contains(t, manual, "`"+cause[1]+"`")
	}
}

func TestKernelNames(t *testing.T) {
	for name, want := range map[string]string{
		"void at::native::(anonymous namespace)::kernel<4, at::native::Add<float>>(int, T2)": "kernel<4, Add<float>>",
		"ampere_sgemm_128x64_nn": "ampere_sgemm_128x64_nn", "saxpy(int, float)": "saxpy",
	} {
		Equal(t, name, kernelName(name), want)
	}
}
