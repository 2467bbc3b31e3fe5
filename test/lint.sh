#!/usr/bin/env bash
# Runs the linters, and installs those that come through micromamba or Go.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=test/tools.sh
. test/tools.sh
export CGO_CFLAGS=${CGO_CFLAGS:--O2 -g -Wno-deprecated-declarations}

version=2.12.2
PATH=$GPUWRAP_TEST_TOOLS/lint-$version/bin:$PATH
conda_tool "lint-$version" "golangci-lint=$version" ruff mypy ||
	GOBIN=$GPUWRAP_TEST_TOOLS/lint-$version/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"

go mod tidy -diff
go vet ./...
go vet -tags manual ./cmd/gpuwrap
go run ./test/style cmd prolog epilog wrapper internal test
# A report must build where there is no C compiler.
CGO_ENABLED=0 go build ./internal/analysis/report ./internal/analysis/render
golangci-lint run ./...
git ls-files -z --cached --others --exclude-standard '*.sh' '*.bash' '*.sbatch' .ci/run | xargs -0 shellcheck --external-sources
if command -v ruff >/dev/null || [ "${CI:-}" = true ]; then
	ruff check --no-cache --quiet .
	mypy --strict --cache-dir=/dev/null --no-error-summary wrapper/python
	mypy --strict --cache-dir=/dev/null --no-error-summary --ignore-missing-imports contrib/*.py
else
	echo "lint: ruff and mypy are not installed, and are left out" >&2
fi
# cgo's generated code cannot take these flags, so the C beside it is checked here.
cc -fsyntax-only -Wall -Wextra -Werror internal/task/child/*.c cmd/gpuwrap-gpu/*.c
