// Package text prepares what gpuwrap shows to people.
//
// Names come from users and from traces, so Printable, ShellWord and FileName keep
// them from acting as terminal controls, shell syntax or path separators. Clip, Wrap
// and Table lay text out, Nearest suggests the word that a user meant, and Progress
// keeps a line on a terminal up to date during long work.
package text
