#!/usr/bin/env bash
# Runs the tests that need no root, Slurm or nsys, under the race detector, and checks how much of the product they cover.
set -euo pipefail
cd "$(dirname "$0")/.."
export CGO_CFLAGS=${CGO_CFLAGS:--O2 -g -Wno-deprecated-declarations}

least_percent=65
product=(./cmd/... ./prolog/... ./epilog/... ./wrapper/... ./internal/...)
others=(./test/formats ./test/style ./test/traces)
profile=${COVERAGE:-build/coverage.out}
mkdir -p "$(dirname "$profile")"

# CI compiles ahead of time, while it waits for other tests.
if [ "${1:-}" = --build-only ]; then
	exec go test -race -cover -exec true "${product[@]}" "${others[@]}" >/dev/null
fi

# By default the race detector holds each test program for a second as it exits.
GORACE=atexit_sleep_ms=0 go test -count=1 -race -timeout 5m -coverprofile="$profile" "${product[@]}" "${others[@]}"

# A package counts only what its own tests reach.
grep -v '/test/' "$profile" | awk -v least=$least_percent '
	NR > 1 { all += $2; if ($3 > 0) covered += $2 }
	END {
		printf "The unit tests cover %.1f%% of the statements; the least allowed is %d%%.\n", 100 * covered / all, least
		exit 100 * covered < least * all
	}'
