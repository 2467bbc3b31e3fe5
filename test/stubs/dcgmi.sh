#!/bin/sh
# A stand-in for dcgmi, with its documented words and exit statuses. Hooks give it
# no environment, so its scenario is "nvml" beside it, or else /run/nvml-stub.
# The line "dcgmi hang" makes it hang after it has acted, "dcgmi 219" fail with -37.
scenario=$(dirname "$0")/nvml
[ -e "$scenario" ] || scenario=/run/nvml-stub
echo "$*" >>"$scenario.calls"
fault=$(sed -n 's/^dcgmi //p' "$scenario")
if ! grep -q '^hostengine' "$scenario"; then
	echo "Error: unable to establish a connection to the specified host: localhost"
	exit 235
fi
case $fault in
[0-9]*)
	echo "Error: unable to pause profiling metrics: The third-party Profiling module returned an unrecoverable error."
	exit "$fault"
	;;
esac
case $2 in
--pause) touch "$scenario.paused" && echo "Successfully paused profiling." ;;
--resume) rm -f "$scenario.paused" && echo "Successfully resumed profiling." ;;
esac
[ "$fault" != hang ] || exec sleep 60
