// Package ray runs a Ray cluster with one node in each task of a step.
//
// Task 0 is the head. It leaves an invitation, a file with its address and a token,
// in the job's archive, which is private and which all nodes see. Each other task is
// a worker. It keeps a connection to the head, the link, over which it reports on its
// Ray node and is told when to stop. When either side dies, the other sees the link end.
//
// The package also keeps Ray's task events and logs, which lie in the cluster's TempDir.
package ray
