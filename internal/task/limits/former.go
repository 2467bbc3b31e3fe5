package limits

import "github.com/gpuwrap/gpuwrap/internal/base/environ"

// Options is the former name of EnvOptions.
type Options = EnvOptions

// Plan is the former name of PlanEnv.
func (t Task) Plan(env environ.List, options EnvOptions) EnvPlan { return t.PlanEnv(env, options) }

// Read is the former name of ReadKernel.
func Read(root string) (Kernel, error) { return ReadKernel(root) }
