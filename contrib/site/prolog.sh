#!/bin/sh
# For a site that has a Prolog already: call gpuwrap last, once nothing else can fail the job.
set -e
/etc/slurm/existing-prolog
# gpuwrap's hooks always exit 0. This also covers their being killed, or not installed.
/usr/bin/gpuwrap hook prolog || true
