# shellcheck shell=bash
# "make manual" writes this file.
_gpuwrap() {
	local word=${COMP_WORDS[COMP_CWORD]} words i
	for ((i = 1; i < COMP_CWORD; i++)); do
		if [ "${COMP_WORDS[i]}" = -- ]; then
			((i + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
			return
		fi
	done
	case $((COMP_CWORD > 1))${COMP_WORDS[1]} in
	1report) words='--nsys --json --html --user' ;;
	1diff) words='--nsys --json' ;;
	1timeline) words='--nsys --output --max-size --from --to --ranks --kinds --min-duration' ;;
	1pack) words='--nsys --output' ;;
	1ls) words='--all --json --user' ;;
	1env) words='--no-adjust --torch-distributed --json --eval' ;;
	1summarize) words='--nsys --alone --wait' ;;
	1stacks) words='--json --wait --all --pprof' ;;
	1watch) words='--json --wait --once' ;;
	1capture) words='--duration --here' ;;
	1prune) words='--nsys --to --older-than --force --dry-run' ;;
	1keep) words='--undo' ;;
	1status) words='--json --config --reconcile --release' ;;
	1doctor) words='--nsys --json --config --trace' ;;
	1fleet) words='--since --until --period --cluster --user --account --partition --by --top --json --csv --html' ;;
	1jobstats) words='--since --wait --cluster --mysql --dry-run' ;;
	1hook) words='prolog epilog task-prolog archive timer sampler ship --config' ;;
	*) words='report diff timeline pack ls env summarize stacks watch capture prune keep status doctor fleet jobstats hook --profile --tasks --delay --duration --range --output --nsys --nsys-arg --inject --follow-forks --flush --no-adjust --torch-distributed --ray --ray-arg --ray-interface --ray-timeout --ray-events --ray-events-size --stacks --hang-after --on-hang --label --keep --quiet' ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}
complete -o default -F _gpuwrap gpuwrap
