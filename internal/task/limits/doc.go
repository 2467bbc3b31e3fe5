// Package limits works out what a task may use, and tells the task's runtimes so.
// It takes three steps:
//
//   - ReadKernel finds the limits that the kernel enforces: the CPU affinity and the cgroups.
//   - FindTask divides those, or else what Slurm granted, among the node's tasks. One task's part is its Share.
//   - Task.PlanEnv chooses the variables that make Python, Ray, OpenMP and others see that share.
//     It never changes a value of the user's. What no variable can say is left to the
//     sitecustomize in wrapper/python.
package limits
