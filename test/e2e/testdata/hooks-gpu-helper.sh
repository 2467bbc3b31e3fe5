#!/bin/sh
# The hooks' GPU helper in the end-to-end tests, linked into HOME/hooks. It notes the
# environment that it was given, and runs the real helper over that home's stub NVML.
hooks=$(dirname "$0")
tr '\0' '\n' <"/proc/$$/environ" >"$hooks/environment"
export LD_LIBRARY_PATH="$hooks/prefix/lib" NVML_STUB="$hooks/../nvml"
exec "$hooks/prefix/libexec/gpuwrap/gpuwrap-gpu" "$@"
