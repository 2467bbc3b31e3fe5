#!/bin/sh
# Runs the GPU suite from its bundle. PYTHON names the interpreter that has PyTorch.
bundle=$(dirname "$(readlink -f "$0")")
exec "${PYTHON:-python3}" "$bundle/suite/suite.py" "$bundle" "$@"
