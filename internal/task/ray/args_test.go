package ray

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwrap/gpuwrap/internal/base/environ"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestOnlyTheHeadGetsTheHeadsOptions(t *testing.T) {
	args := Args(strings.Fields("--head --port 6379 --num-cpus 2 --include-dashboard=false --temp-dir /s --system-config={} --node-ip-address=n1-ib"))
	Equal(t, "the head's", strings.Join(args.forTask(0), " "), "--num-cpus 2 --include-dashboard=false --temp-dir /s --system-config={}")
	Equal(t, "a worker's", strings.Join(args.forTask(1), " "), "--num-cpus 2")
}

func TestTheLastValueOfAnOptionCounts(t *testing.T) {
	port, _ := Args{"--port=1", "--port", "2", "--port-list=3"}.value(portFlag)
	Equal(t, "the port", port, "2")
}

func TestAnotherClustersAddressIsRefused(t *testing.T) {
	Fails(t, NewHead(NewNode(Options{Args: Args{"--address", "head:6379"}})).Start(), "cluster of its own")
	Must(t, Args{"--node-ip-address=10.0.0.1"}.check())
}

func TestPortsAvoidTheUsersWorkerPorts(t *testing.T) {
	node, flags := nodeWithPorts(t, Options{Args: Args{"--max-worker-port=19999", "--port=0"}})
	for use, port := range node.Facts().Ports {
		Equal(t, use+" lies above the workers' ports", port > 19999, true)
	}
	Equal(t, "the range is overridden", slices.Contains(flags, "--min-worker-port=0"), false)
	listed := NewNode(Options{Args: Args{"--worker-port-list=12001,12002", "--node-manager-port", "12003"}})
	for port, want := range map[int]bool{12000: false, 12002: true, 12003: true} {
		Equal(t, fmt.Sprint(port, " is the user's"), listed.isUsersPort(port), want)
	}
}

var twoNetworks = []localAddress{
	{"lo", netip.MustParsePrefix("127.0.0.1/8")},
	{"eth0", netip.MustParsePrefix("10.77.0.12/24")},
	{"ibp1s0", netip.MustParsePrefix("10.88.0.12/24")},
	{"ibp1s0", netip.MustParsePrefix("10.88.0.99/24")},
	{"ibp1s0", netip.MustParsePrefix("fd00::12/64")},
}

func TestAnInterfaceIsChosenByNameOrNetwork(t *testing.T) {
	for choices, want := range map[string]string{
		"ibp1s0": "10.88.0.12", "ib*": "10.88.0.12", "hsn0 ib* eth0": "10.88.0.12", "10.77.0.0/16": "10.77.0.12", "fd00::/8": "fd00::12",
	} {
		got, err := addressOn(strings.Fields(choices), twoNetworks)
		Must(t, err)
		Equal(t, choices, got, want)
	}
	_, err := addressOn([]string{"ib0"}, twoNetworks)
	Fails(t, err, "--ray-interface=ib0", "ibp1s0 10.88.0.12/24")
}

func TestAnotherNodesAddressStandsForItsNetwork(t *testing.T) {
	for named, want := range map[string]string{"10.88.0.99": "10.88.0.99", "10.88.0.11": "10.88.0.12"} {
		got, err := addressNear(named, []string{named}, twoNetworks)
		Must(t, err)
		Equal(t, named, got, want)
	}
	_, err := addressNear("n1-ib", []string{"10.99.0.11"}, twoNetworks)
	Fails(t, err, "--node-ip-address=n1-ib", "eth0 10.77.0.12/24")
}

func TestTheUsersAddressServesTheRendezvousAndTheDriver(t *testing.T) {
	c := newCluster(t, rayComesUp, rayComesUp)
	for _, node := range c.nodes {
		node.Args = Args{ipFlag, loopback}
		node.Interfaces = []string{"absent0"}
	}
	c.startWorker()
	head := NewHead(c.nodes[0])
	var warning string
	head.Warn = func(format string, args ...any) { warning = fmt.Sprintf(format, args...) }
	head.Env = head.Env.With("RAY_ADDRESS=other:6379")
	Must(t, head.Start())
	Contains(t, head.DriverEnv().Get("RAY_ADDRESS"), loopback+":")
	Contains(t, warning, "RAY_ADDRESS was other:6379")
	Equal(t, "times that the worker is given its address", strings.Count(c.arguments(1), ipFlag), 1)
}

func TestTheHeadHearsOfAWorkerWithoutTheInterface(t *testing.T) {
	c := newCluster(t, rayComesUp, rayComesUp)
	c.nodes[1].Interfaces = []string{"absent0"}
	worked := c.startWorker()
	_, started := c.startHead()
	Fails(t, <-worked, "--ray-interface=absent0")
	Fails(t, <-started, "n2 (task 1)", "--ray-interface=absent0")
}

func TestTheUsersDirectoryForRayIsUsed(t *testing.T) {
	long := filepath.Join(t.TempDir(), strings.Repeat("a", 40))
	for _, c := range []struct{ variables, args, parent, usersDir, warning string }{
		{"TMPDIR=/t", "", "/t", "", ""},
		{"TMPDIR=/t RAY_TMPDIR=/tmp/r/", "", "/tmp/r", "", ""},
		{"RAY_TMPDIR=" + long, "", long, "", ""},
		{"RAY_TMPDIR=relative", "", "/tmp", "", "not the absolute path"},
		{"RAY_TMPDIR=/dev/null/ray", "", "/tmp", "", "that you can write"},
		{"TMPDIR=/t RAY_TMPDIR=/tmp/ray-gw01234567", "", "/t", "", ""},
		{"RAY_TMPDIR=/r", "--temp-dir=/s", "/tmp", "/s", "stay in /s"},
	} {
		t.Run(c.variables+c.args, func(t *testing.T) {
			var warning string
			warn := func(format string, args ...any) { warning = fmt.Sprintf(format, args...) }
			dir, usersDir := NewHead(NewNode(Options{Env: strings.Fields(c.variables), Args: strings.Fields(c.args), Warn: warn})).chooseDirs()
			Contains(t, string(dir), c.parent+"/"+tempPrefix)
			Equal(t, "the user's directory", usersDir, c.usersDir)
			Equal(t, "there is a warning", warning != "", c.warning != "")
			Contains(t, warning, c.warning)
		})
	}
}

func TestTheDriversLauncherIsFound(t *testing.T) {
	for command, want := range map[string]string{
		"python uv run":                   "",
		"uv pip list":                     "",
		"uv run driver.py --with x":       "uv run",
		"/b/uv -q --project p run -m drv": "/b/uv -q --project p run",
		"uv run --frozen -p python3.12 --with=a --extra gpu -- python d.py": "uv run --frozen -p python3.12 --with=a --extra gpu --",
		"apptainer -s exec --nv -B /a --env A=1 i.sif python d.py":          "apptainer -s exec --nv -B /a --env A=1 i.sif",
		"singularity -c conf exec -ceB /a -H/home/c i.sif python":           "singularity -c conf exec -ceB /a -H/home/c i.sif",
		"apptainer run i.sif 3": "apptainer exec i.sif",
		"apptainer shell i.sif": "",
		"apptainer exec -B":     "",
	} {
		Equal(t, command, strings.Join(FindLauncher(strings.Fields(command)), " "), want)
	}
}

func TestALauncherIsNeverLongerThanItsCommand(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	words := strings.Fields("run exec -- - -m -p -B --with -eB --nv image python")
	for range Rounds(5000) {
		argv := []string{[]string{"uv", "apptainer"}[random.IntN(2)]}
		for range random.IntN(6) {
			argv = append(argv, words[random.IntN(len(words))])
		}
		before := strings.Join(argv, " ")
		Equal(t, "the launcher of "+before+" fits it", len(FindLauncher(argv)) <= len(argv), true)
		Equal(t, "the command afterwards", strings.Join(argv, " "), before)
	}
}

func TestRaysVariablesAndDirectoryReachTheLauncher(t *testing.T) {
	own := environ.List{"RAY_AUTH_MODE=token", "DASHBOARD_METRIC_PORT=1", "RAY_X=host", "APPTAINERENV_RAY_X=inside", "SECRET=1"}
	env := Launcher{"apptainer", "exec", "image"}.carry(own, "/tmp/ray-gw")
	for name, want := range map[string]string{"RAY_AUTH_MODE": "token", "DASHBOARD_METRIC_PORT": "1", "RAY_X": "inside", "SECRET": ""} {
		Equal(t, name+" in the container", env.Get("APPTAINERENV_"+name), want)
	}
	Contains(t, env.Get("APPTAINER_MOUNT"), "src=/tmp/ray-gw,")
	const hook = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
	Equal(t, "Ray's hook for uv", Launcher{"uv", "run"}.carry(nil).Get(hook), "0")
	Equal(t, "the same, where the user wants it", Launcher{"uv", "run"}.carry(environ.List{hook + "=1"}).Get(hook), "1")
}

func TestALauncherWithoutRayNamesTheCure(t *testing.T) {
	c := newCluster(t, `echo "cause: No such file or directory (os error 2)"; exit 2`)
	c.nodes[0].Launcher = Launcher{"uv", "run", "--frozen"}
	_, started := c.startHead()
	Fails(t, <-started, "--with=ray")
	Contains(t, c.arguments(0), "run --frozen python -m ray.scripts.scripts start --block")
	Equal(t, "the hint for another failure", c.nodes[0].Launcher.hint("No such option: --x"), "")
}

func TestARefusedArgumentOfInitGetsItsOption(t *testing.T) {
	const joining = "When connecting to an existing cluster, "
	Contains(t, InitHint(joining+"num_cpus and num_gpus must not be provided."), "--ray-arg=--num-cpus=N")
	Contains(t, InitHint(joining+"resources must not be provided."), "--ray-arg=--resources=")
	Equal(t, "the hint for another error", InitHint("num_cpus must be a number"), "")
}
