# "make manual" writes this file.
complete -c gpuwrap -n __fish_use_subcommand -f -a 'report diff timeline pack ls env summarize stacks watch capture prune keep status doctor fleet jobstats hook'
complete -c gpuwrap -n __fish_use_subcommand -l profile -r
complete -c gpuwrap -n __fish_use_subcommand -l tasks -r
complete -c gpuwrap -n __fish_use_subcommand -l delay -r
complete -c gpuwrap -n __fish_use_subcommand -l duration -r
complete -c gpuwrap -n __fish_use_subcommand -l range -r
complete -c gpuwrap -n __fish_use_subcommand -l output -r
complete -c gpuwrap -n __fish_use_subcommand -l nsys -r
complete -c gpuwrap -n __fish_use_subcommand -l nsys-arg -r
complete -c gpuwrap -n __fish_use_subcommand -l inject -r
complete -c gpuwrap -n __fish_use_subcommand -l follow-forks
complete -c gpuwrap -n __fish_use_subcommand -l flush
complete -c gpuwrap -n __fish_use_subcommand -l no-adjust -r
complete -c gpuwrap -n __fish_use_subcommand -l torch-distributed
complete -c gpuwrap -n __fish_use_subcommand -l ray
complete -c gpuwrap -n __fish_use_subcommand -l ray-arg -r
complete -c gpuwrap -n __fish_use_subcommand -l ray-interface -r
complete -c gpuwrap -n __fish_use_subcommand -l ray-timeout -r
complete -c gpuwrap -n __fish_use_subcommand -l ray-events
complete -c gpuwrap -n __fish_use_subcommand -l ray-events-size -r
complete -c gpuwrap -n __fish_use_subcommand -l stacks
complete -c gpuwrap -n __fish_use_subcommand -l hang-after -r
complete -c gpuwrap -n __fish_use_subcommand -l on-hang -r
complete -c gpuwrap -n __fish_use_subcommand -l label -r
complete -c gpuwrap -n __fish_use_subcommand -l keep
complete -c gpuwrap -n __fish_use_subcommand -l quiet
complete -c gpuwrap -n '__fish_seen_subcommand_from report' -l nsys -r
complete -c gpuwrap -n '__fish_seen_subcommand_from report' -l json
complete -c gpuwrap -n '__fish_seen_subcommand_from report' -l html -r
complete -c gpuwrap -n '__fish_seen_subcommand_from report' -l user -r
complete -c gpuwrap -n '__fish_seen_subcommand_from diff' -l nsys -r
complete -c gpuwrap -n '__fish_seen_subcommand_from diff' -l json
complete -c gpuwrap -n '__fish_seen_subcommand_from timeline' -l nsys -r
complete -c gpuwrap -n '__fish_seen_subcommand_from timeline' -l output -r
complete -c gpuwrap -n '__fish_seen_subcommand_from timeline' -l max-size -r
complete -c gpuwrap -n '__fish_seen_subcommand_from timeline' -l from -r
complete -c gpuwrap -n '__fish_seen_subcommand_from timeline' -l to -r
complete -c gpuwrap -n '__fish_seen_subcommand_from timeline' -l ranks -r
complete -c gpuwrap -n '__fish_seen_subcommand_from timeline' -l kinds -r
complete -c gpuwrap -n '__fish_seen_subcommand_from timeline' -l min-duration -r
complete -c gpuwrap -n '__fish_seen_subcommand_from pack' -l nsys -r
complete -c gpuwrap -n '__fish_seen_subcommand_from pack' -l output -r
complete -c gpuwrap -n '__fish_seen_subcommand_from ls' -l all
complete -c gpuwrap -n '__fish_seen_subcommand_from ls' -l json
complete -c gpuwrap -n '__fish_seen_subcommand_from ls' -l user -r
complete -c gpuwrap -n '__fish_seen_subcommand_from env' -l no-adjust -r
complete -c gpuwrap -n '__fish_seen_subcommand_from env' -l torch-distributed
complete -c gpuwrap -n '__fish_seen_subcommand_from env' -l json
complete -c gpuwrap -n '__fish_seen_subcommand_from env' -l eval
complete -c gpuwrap -n '__fish_seen_subcommand_from summarize' -l nsys -r
complete -c gpuwrap -n '__fish_seen_subcommand_from summarize' -l alone
complete -c gpuwrap -n '__fish_seen_subcommand_from summarize' -l wait -r
complete -c gpuwrap -n '__fish_seen_subcommand_from stacks' -l json
complete -c gpuwrap -n '__fish_seen_subcommand_from stacks' -l wait -r
complete -c gpuwrap -n '__fish_seen_subcommand_from stacks' -l all
complete -c gpuwrap -n '__fish_seen_subcommand_from stacks' -l pprof -r
complete -c gpuwrap -n '__fish_seen_subcommand_from watch' -l json
complete -c gpuwrap -n '__fish_seen_subcommand_from watch' -l wait -r
complete -c gpuwrap -n '__fish_seen_subcommand_from watch' -l once
complete -c gpuwrap -n '__fish_seen_subcommand_from capture' -l duration -r
complete -c gpuwrap -n '__fish_seen_subcommand_from capture' -l here
complete -c gpuwrap -n '__fish_seen_subcommand_from prune' -l nsys -r
complete -c gpuwrap -n '__fish_seen_subcommand_from prune' -l to -r
complete -c gpuwrap -n '__fish_seen_subcommand_from prune' -l older-than -r
complete -c gpuwrap -n '__fish_seen_subcommand_from prune' -l force
complete -c gpuwrap -n '__fish_seen_subcommand_from prune' -l dry-run
complete -c gpuwrap -n '__fish_seen_subcommand_from keep' -l undo
complete -c gpuwrap -n '__fish_seen_subcommand_from status' -l json
complete -c gpuwrap -n '__fish_seen_subcommand_from status' -l config -r
complete -c gpuwrap -n '__fish_seen_subcommand_from status' -l reconcile
complete -c gpuwrap -n '__fish_seen_subcommand_from status' -l release -r
complete -c gpuwrap -n '__fish_seen_subcommand_from doctor' -l nsys -r
complete -c gpuwrap -n '__fish_seen_subcommand_from doctor' -l json
complete -c gpuwrap -n '__fish_seen_subcommand_from doctor' -l config -r
complete -c gpuwrap -n '__fish_seen_subcommand_from doctor' -l trace
complete -c gpuwrap -n '__fish_seen_subcommand_from fleet' -l since -r
complete -c gpuwrap -n '__fish_seen_subcommand_from fleet' -l until -r
complete -c gpuwrap -n '__fish_seen_subcommand_from fleet' -l period -r
complete -c gpuwrap -n '__fish_seen_subcommand_from fleet' -l cluster -r
complete -c gpuwrap -n '__fish_seen_subcommand_from fleet' -l user -r
complete -c gpuwrap -n '__fish_seen_subcommand_from fleet' -l account -r
complete -c gpuwrap -n '__fish_seen_subcommand_from fleet' -l partition -r
complete -c gpuwrap -n '__fish_seen_subcommand_from fleet' -l by -r
complete -c gpuwrap -n '__fish_seen_subcommand_from fleet' -l top -r
complete -c gpuwrap -n '__fish_seen_subcommand_from fleet' -l json
complete -c gpuwrap -n '__fish_seen_subcommand_from fleet' -l csv
complete -c gpuwrap -n '__fish_seen_subcommand_from fleet' -l html -r
complete -c gpuwrap -n '__fish_seen_subcommand_from jobstats' -l since -r
complete -c gpuwrap -n '__fish_seen_subcommand_from jobstats' -l wait -r
complete -c gpuwrap -n '__fish_seen_subcommand_from jobstats' -l cluster -r
complete -c gpuwrap -n '__fish_seen_subcommand_from jobstats' -l mysql -r
complete -c gpuwrap -n '__fish_seen_subcommand_from jobstats' -l dry-run
complete -c gpuwrap -n '__fish_seen_subcommand_from hook' -f -a 'prolog epilog task-prolog archive timer sampler ship'
complete -c gpuwrap -n '__fish_seen_subcommand_from hook' -l config -r
