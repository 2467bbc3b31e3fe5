package testbed

// MixedNode is a scenario for the stubs: a MIG A100 beside two A6000s, of which
// DCGM cannot measure tensor activity, and a V100 whose counters somebody holds.
const MixedNode = `hostengine
gpu GPU-a100 3 /dev/null NVIDIA A100 80GB
set watts 250
set joules 1000
set sm 0
set tensor 0
set dram 0
mig MIG-small 9 1 9728
set used 100
set sm 11
set tensor 12
set dram 13
mig MIG-large 2 3 40192
set used 300
set sm 31
set tensor 32
set dram 33
gpu GPU-a6000-0 0 /dev/null NVIDIA RTX A6000
set load 60
set sm 61
set dram 63
gpu GPU-a6000-1 1 /dev/null NVIDIA RTX A6000
set load 70
set sm 71
set dram 73
gpu GPU-v100 2 /dev/null Tesla V100
set load 90
set sm 91
set locked 1
`

// Hopper follows a "gpu" line, and gives that GPU every figure, with GPM.
const Hopper = `set gpm 1
set load 80
set used 2048
set watts 400
set celsius 61
set joules 5000
set reasons 0
set ecc 3
set sm 75
set tensor 40
set dram 25
`

// CountingNsys is a script that stands in front of a real nsys, and takes GPU
// metrics off its hands. It logs each request for them in the file "counters" of
// the working directory, and refuses it with the text of "refusal" if that exists.
// The file "frequency" gets the last rate that was asked for.
func CountingNsys(real string) string {
	return `#!/bin/bash
for arg; do
	shift
	case $arg in
	--gpu-metrics-frequency*) echo "$arg" >frequency ;;
	--gpu-metrics*)
		echo "$arg" >>counters
		[ ! -e refusal ] || { echo "Illegal $arg."; echo; echo Some GPUs; echo are not; echo supported:; cat refusal; exit 1; } ;;
	*) set -- "$@" "$arg" ;;
	esac
done
exec ` + real + ` "$@"
`
}
