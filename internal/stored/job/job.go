// Package job defines what gpuwrap stores about a job: the manifest that
// describes its allocation on a node, and a record for each wrapped run.
// It holds only types. Package archive reads and places the files.
//
// Every file carries a format number. Later releases open every earlier format;
// within a format, fields are only added.
package job

// Format is the version of the files that this release writes.
const Format = 1

// LocalCluster is the cluster name of runs outside Slurm.
const LocalCluster = "local"
