#!/bin/sh
# For a site that has an Epilog already: call gpuwrap first, so that no failure keeps DCGM paused.
# A script that kills the user's leftover processes also kills a copy to the archive; the timer repeats it.
/usr/bin/gpuwrap hook epilog || true
exec /etc/slurm/existing-epilog
