package ray

import "strings"

// initOptions pairs the arguments of ray.init that only shape a new cluster with the options of "ray start" that do the same.
var initOptions = []struct{ argument, options string }{
	{"num_cpus", "--ray-arg=--num-cpus=N or --ray-arg=--num-gpus=N"},
	{"object_store_memory", "--ray-arg=--object-store-memory=BYTES"},
	{"resources", "--ray-arg=--resources=JSON"},
	{"labels", "--ray-arg=--labels=KEY=VALUE"},
	{"_system_config", "--ray-arg=--system-config=JSON"},
	{"_enable_object_reconstruction", "--ray-arg=--enable-object-reconstruction"},
	{"_node_name", "--ray-arg=--node-name=NAME"},
}

// InitHint names the cure for an exception with which ray.init refuses to join a cluster. For any other message it is "".
func InitHint(message string) string {
	if !strings.Contains(message, "connecting to an existing cluster") {
		return ""
	}
	for _, option := range initOptions {
		if strings.Contains(message, option.argument) {
			return "--ray has started the cluster already, with each task's share, so ray.init() cannot shape it: leave that argument out, and give gpuwrap " +
				option.options + " if you need it. Without --ray, ray.init() starts its own Ray on one node, and takes its arguments"
		}
	}
	return ""
}
