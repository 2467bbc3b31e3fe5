// Package nsys finds and drives NVIDIA Nsight Systems.
//
// A Session is one "nsys profile", whose own application is an idle placeholder. The
// workload is started beside it, with the environment that an Injection makes from the
// placeholder's. That adds gpuwrap's guard and flush libraries, whose source is in
// wrapper/preload. They and the wrapper talk through the files of a SessionDir, above
// all the Roster. A Converter later turns what the session saved into SQLite.
package nsys
