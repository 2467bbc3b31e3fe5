#!/usr/bin/env bash
# Runs every test that this machine can, and lists what it left out. Arguments go to "go test".
set -uo pipefail
cd "$(dirname "$0")/.." || exit
# shellcheck source=test/tools.sh
. test/tools.sh

GPUWRAP_TEST_SKIPPED=$(mktemp)
export GPUWRAP_TEST_SKIPPED
trap 'rm -f "$GPUWRAP_TEST_SKIPPED"' EXIT
export CGO_CFLAGS=${CGO_CFLAGS:--O2 -g -Wno-deprecated-declarations}

# One package at a time: the cluster and the signal tests want the CPUs to themselves.
# Within one, tracing tests spend most of their time waiting for nsys.
go test -count=1 -p 1 -parallel $((2 * $(nproc))) -timeout 20m "${@:-./...}"
status=$?
if [ -s "$GPUWRAP_TEST_SKIPPED" ]; then
	echo "Left out, for want of:"
	sort "$GPUWRAP_TEST_SKIPPED" | uniq -c | sed -E 's/^ *([0-9]+) (.*)/  \2 (\1 skipped)/'
fi
exit $status
