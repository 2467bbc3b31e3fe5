package ray

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	"github.com/gpuwrap/gpuwrap/internal/task/nsys"
)

// The options that take a value as a word of its own, in uv 0.12 and Apptainer 1.4.
const (
	uvValueFlags = `--extra --no-extra --group --no-group --only-group --no-editable-package --env-file -w --with --with-editable
		--with-requirements --package --python-platform --index --default-index -i --index-url --extra-index-url -f --find-links
		--index-strategy --keyring-provider -P --upgrade-package --upgrade-group --resolution --prerelease --prerelease-package
		--fork-strategy --exclude-newer --exclude-newer-package --no-sources-package --reinstall-package --link-mode -C --config-setting
		--config-settings --config-settings-package --no-build-isolation-package --no-build-package --no-binary-package --cache-dir
		--refresh-package -p --python --python-preference --color --allow-insecure-host --directory --project --config-file`
	apptainerGlobalValueFlags = `-c --config`
	apptainerValueFlags       = `--add-caps --app --apply-cgroups --authfile -B --bind --blkio-weight --blkio-weight-device --cpu-shares --cpus
		--cpuset-cpus --cpuset-mems --cwd --pwd --device --cdi-dirs --dns --docker-host --drop-caps --env --env-file --fusemount -H --home
		--hostname --memory --memory-reservation --memory-swap --mount --netns-path --network --network-args --no-mount -o --overlay
		--pem-path --pids-limit -S --scratch --security -W --workdir`
)

// rayModule is what the command ray runs.
const rayModule = "ray.scripts.scripts"

// uvProgramFlags say what kind of program the driver is, which does not hold for ray.
var uvProgramFlags = []string{"-m", "--module", "-s", "--script", "--gui-script"}

// Launcher is the start of a driver's command line that enters its environment, as "uv run" and
// "apptainer exec IMAGE" do. Ray's nodes must have the driver's Python and packages, so they are started through it too.
type Launcher []string

// FindLauncher returns nil if the command starts with none that is known.
func FindLauncher(argv []string) Launcher {
	switch Launcher(argv).program() {
	case "uv":
		return findUV(argv)
	case "apptainer", "singularity":
		return findApptainer(argv)
	}
	return nil
}

func findUV(argv []string) Launcher {
	verb := skipOptions(argv, 1, uvValueFlags)
	if verb >= len(argv) || argv[verb] != "run" {
		return nil
	}
	command := min(skipOptions(argv, verb+1, uvValueFlags), len(argv))
	return slices.DeleteFunc(slices.Clone(argv[:command]), func(arg string) bool { return slices.Contains(uvProgramFlags, arg) })
}

func findApptainer(argv []string) Launcher {
	verb := skipOptions(argv, 1, apptainerGlobalValueFlags)
	image := skipOptions(argv, verb+1, apptainerValueFlags)
	if image >= len(argv) || argv[verb] != "exec" && argv[verb] != "run" {
		return nil
	}
	launcher := slices.Clone(argv[:image+1])
	launcher[verb] = "exec" // "run" would hand ray's command line to the image's script
	return launcher
}

// skipOptions returns the place of the first word, from at on, that is neither an option nor an option's value.
func skipOptions(argv []string, at int, valueFlags string) int {
	flags := strings.Fields(valueFlags)
	for at < len(argv) && strings.HasPrefix(argv[at], "-") && argv[at] != "-" {
		if argv[at] == "--" {
			return at + 1
		}
		if takesNextWord(argv[at], flags) {
			at++
		}
		at++
	}
	return at
}

// takesNextWord also knows short options that are run together, as in "-eB DIR" and "-BDIR".
func takesNextWord(option string, valueFlags []string) bool {
	if strings.HasPrefix(option, "--") {
		return slices.Contains(valueFlags, option)
	}
	for i := 1; i < len(option); i++ {
		if slices.Contains(valueFlags, "-"+option[i:i+1]) {
			return i == len(option)-1
		}
	}
	return false
}

func (l Launcher) program() string {
	if len(l) == 0 {
		return ""
	}
	return filepath.Base(l[0])
}

// IsContainer reports whether Ray will run in a container.
func (l Launcher) IsContainer() bool { return l != nil && l.program() != "uv" }

// rayCommand runs ray through the launcher.
func (l Launcher) rayCommand() []string {
	if !l.IsContainer() {
		// The command ray may be the base Python's, whose workers would lack what uv adds.
		return slices.Concat(l, []string{"python", "-m", rayModule})
	}
	// These signals are meant for the driver, and Apptainer forgets that they were ignored. Ray itself needs bash too.
	return slices.Concat(l, []string{"bash", "-c", `trap "" USR1 USR2; exec ray "$@"`, "bash"})
}

// hint continues the launcher's own words on a failure, if they may mean that it found no ray.
func (l Launcher) hint(reason string) string {
	isMissing := strings.Contains(reason, "not found") || strings.Contains(reason, "No such file") || strings.Contains(reason, "No module named 'ray'")
	if l == nil || !isMissing {
		return ""
	}
	if l.IsContainer() {
		return "; Ray is started in the driver's image, so ray and bash must be on PATH there"
	}
	return "; Ray is started through uv run, so add it to the project, or give --with=ray; a script's inline dependencies do not count"
}

// carry makes Ray's variables in env, and its directories, reach what the launcher runs.
func (l Launcher) carry(env environ.List, dirs ...string) environ.List {
	if l == nil {
		return env
	}
	if !l.IsContainer() {
		// Ray would copy the working directory to each node, and have uv build a second environment there.
		return withDefault(env, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
	}
	prefix := strings.ToUpper(l.program())
	for _, name := range env.Names() {
		isPort := slices.ContainsFunc(portSettings, func(setting portSetting) bool { return setting.variable == name })
		// Under --cleanenv, only these copies get in.
		if isPort || strings.HasPrefix(name, "RAY_") || name == "CUDA_VISIBLE_DEVICES" {
			env = withDefault(env, prefix+"ENV_"+name, env.Get(name))
		}
	}
	return env.With(nsys.ApptainerBinds(prefix, env, dirs...))
}

// withDefault sets a variable, unless the user has.
func withDefault(env environ.List, name, value string) environ.List {
	if _, isSet := env.Lookup(name); isSet {
		return env
	}
	return env.With(name + "=" + value)
}
