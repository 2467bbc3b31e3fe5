package activity

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestAProcessIsReadFromItsFiles(t *testing.T) {
	root := Tree(t, map[string]string{
		"7/stat":          "7 (a) b) S 1 0 0 0 -1 0 10 20 3 4 50 60 7 8 20 0 1",
		"7/io":            "rchar: 100\nwchar: 200\n",
		"7/syscall":       "running\n",
		"7/task/7/stat":   "7 (a) b) S 1 0 0 0 -1 0 1 0 2 0 5 6 0 0 20 0 1",
		"7/task/7/status": "Name: a\nvoluntary_ctxt_switches:\t9\nnonvoluntary_ctxt_switches:\t99\n",
		"7/fd/.keep":      "",
	})
	Must(t, os.Symlink("socket:[42]", root+"/7/fd/3"))
	Must(t, os.Symlink("/dev/nvidia0", root+"/7/fd/4"))
	process, err := FS(root).Process(7)
	Must(t, err)
	Equal(t, "the process", process.Counters, Counters{CPU: 1100 * time.Millisecond, Read: 100, Written: 200, Faults: 13, DiskFaults: 3})
	Equal(t, "its main thread", process.Main, Counters{CPU: 110 * time.Millisecond, Faults: 3, DiskFaults: 2, Wakes: 9})
	Equal(t, "the rest", fmt.Sprint(process.ChildrenCPU, process.Call == Running, process.Sockets, process.HasGPU), "150ms true [42] true")
	_, err = FS(root).Process(8)
	Fails(t, err, "no such file")
}

func TestTheCallsOfRealPrograms(t *testing.T) {
	_, err := os.ReadFile("/proc/self/syscall")
	Want(t, err == nil, "a kernel that shows system calls")
	for script, want := range map[string]Call{"exec sleep 60": Sleep, "read -r line": Prompt, "cat; true": Child} {
		command := exec.Command("sh", "-c", script)
		input, err := command.StdinPipe()
		Must(t, err)
		Must(t, command.Start())
		Eventually(t, "the call of "+script, func() bool {
			process, _ := Host.Process(command.Process.Pid)
			return process.Call == want
		})
		Must(t, input.Close())
		_ = command.Process.Kill()
		_ = command.Wait()
	}
}

func TestASocketsTrafficIsCounted(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	client, err := net.Dial("tcp", listener.Addr().String())
	Must(t, err)
	defer func() { _ = client.Close() }()
	server, err := listener.Accept()
	Must(t, err)
	defer func() { _ = server.Close() }()
	_, err = server.Write(make([]byte, 1234))
	Must(t, err)
	_, err = io.ReadFull(client, make([]byte, 1234))
	Must(t, err)

	self, err := Host.Process(os.Getpid())
	Must(t, err)
	Equal(t, "listening", Host.Listens(os.Getpid(), self.Sockets), true)
	Must(t, listener.Close())
	Equal(t, "listening once that is closed", Host.Listens(os.Getpid(), self.Sockets), false)
	traffic := Host.Traffic()
	Want(t, len(traffic) > 0, "a kernel with sock_diag")
	var received int64
	for _, inode := range self.Sockets {
		received += traffic[inode].Received
	}
	Equal(t, "bytes received", received, 1234)
}

func TestADamagedReplyGivesNoTraffic(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range Rounds(5000) {
		// It is too short to hold the counts.
		reply := make([]byte, random.IntN(replySize+infoReceived))
		for i := range reply {
			reply[i] = []byte{0, 0, attributeInfo, 8, 200}[random.IntN(5)]
		}
		inode, _ := parseReply(reply)
		Equal(t, "the inode", inode, 0)
	}
}
