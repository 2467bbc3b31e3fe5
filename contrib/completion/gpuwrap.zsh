#compdef gpuwrap
# "make manual" writes this file.
local dashes=${words[(i)--]}
if (( dashes < CURRENT )); then
	shift $dashes words
	(( CURRENT -= dashes ))
	_normal
	return
fi
case $words[2] in
report) compadd -- --nsys --json --html --user ;;
diff) compadd -- --nsys --json ;;
timeline) compadd -- --nsys --output --max-size --from --to --ranks --kinds --min-duration ;;
pack) compadd -- --nsys --output ;;
ls) compadd -- --all --json --user ;;
env) compadd -- --no-adjust --torch-distributed --json --eval ;;
summarize) compadd -- --nsys --alone --wait ;;
stacks) compadd -- --json --wait --all --pprof ;;
watch) compadd -- --json --wait --once ;;
capture) compadd -- --duration --here ;;
prune) compadd -- --nsys --to --older-than --force --dry-run ;;
keep) compadd -- --undo ;;
status) compadd -- --json --config --reconcile --release ;;
doctor) compadd -- --nsys --json --config --trace ;;
fleet) compadd -- --since --until --period --cluster --user --account --partition --by --top --json --csv --html ;;
jobstats) compadd -- --since --wait --cluster --mysql --dry-run ;;
hook) compadd -- prolog epilog task-prolog archive timer sampler ship --config ;;
*) compadd -- report diff timeline pack ls env summarize stacks watch capture prune keep status doctor fleet jobstats hook --profile --tasks --delay --duration --range --output --nsys --nsys-arg --inject --follow-forks --flush --no-adjust --torch-distributed --ray --ray-arg --ray-interface --ray-timeout --ray-events --ray-events-size --stacks --hang-after --on-hang --label --keep --quiet ;;
esac
_files
