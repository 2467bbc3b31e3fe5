package report

import (
	"github.com/gpuwrap/gpuwrap/internal/analysis/findings"
	"github.com/gpuwrap/gpuwrap/internal/analysis/measure"
)

// Account sums the workers' accounts, each from the window that shows it best.
type Account struct {
	Steady  measure.Times `json:"steady_ns"`
	Startup measure.Times `json:"startup_ns"`
	// Workers counts those with a steady state, and Steps all their marked steps.
	Workers int   `json:"workers"`
	Steps   int64 `json:"steps"`
}

func sumAccounts(workers []*findings.Worker) (sum Account) {
	for _, w := range workers {
		sum.Startup.Add(&w.Startup)
		if w.Steady != nil {
			sum.Steady.Add(&w.Steady.Times)
			sum.Workers++
			sum.Steps += w.Steady.Steps
		}
	}
	return sum
}

// Part is one or more categories of the account, under the label that people are shown.
type Part struct {
	Label      string
	Categories []measure.Category
}

// Parts covers each category once. Useful work comes first.
var Parts = []Part{
	{"compute", []measure.Category{measure.Compute}},
	{"compute without tensor cores", []measure.Category{measure.PlainMath}},
	{"communication", []measure.Category{measure.Communication, measure.IdleMessage}},
	{"copies", []measure.Category{measure.Copy}},
	{"pageable copies", []measure.Category{measure.PageableCopy, measure.IdleCopy}},
	{"idle: host outside CUDA", []measure.Category{measure.IdleHostWork}},
	{"idle: host synchronising", []measure.Category{measure.IdleSync}},
	{"idle: host launching", []measure.Category{measure.IdleLaunch}},
	{"idle: host allocating", []measure.Category{measure.IdleAlloc}},
	{"idle: host loading code", []measure.Category{measure.IdleLoading}},
	{"idle: unexplained", []measure.Category{measure.IdleQueued}},
}
