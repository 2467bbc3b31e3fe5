package activity

import (
	"encoding/binary"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/gpuwrap/gpuwrap/internal/system/proc"
)

// Traffic is the payload that one TCP connection has carried.
type Traffic struct{ Received, Sent int64 }

// The layout of sock_diag(7)'s inet_diag_req_v2 and inet_diag_msg, and where tcp_info has its counts.
const (
	requestSize    = 56
	replySize      = 72
	replyInode     = 68
	attributeInfo  = 2 // INET_DIAG_INFO
	infoSent       = int(unsafe.Offsetof(unix.TCPInfo{}.Bytes_acked))
	infoReceived   = int(unsafe.Offsetof(unix.TCPInfo{}.Bytes_received))
	carryingStates = 1<<unix.BPF_TCP_ESTABLISHED | 1<<unix.BPF_TCP_CLOSE_WAIT | 1<<unix.BPF_TCP_FIN_WAIT1 | 1<<unix.BPF_TCP_FIN_WAIT2
)

// Traffic asks the kernel about the TCP connections in the caller's network namespace, as ss(8) does,
// and returns them by inode. It sends nothing over the network. The result is empty where the kernel does not tell.
func (FS) Traffic() map[uint64]Traffic {
	traffic := map[uint64]Traffic{}
	for _, family := range []byte{unix.AF_INET, unix.AF_INET6} {
		dumpConnections(family, traffic)
	}
	return traffic
}

func dumpConnections(family byte, into map[uint64]Traffic) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return
	}
	defer func() { _ = unix.Close(fd) }()
	if unix.Sendto(fd, dumpRequest(family), 0, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}) != nil {
		return
	}
	buffer := make([]byte, 32<<10)
	for {
		// The kernel makes each part of a dump as the one before is read, so there is never a reason to wait.
		size, _, err := unix.Recvfrom(fd, buffer, unix.MSG_DONTWAIT)
		if err != nil {
			return
		}
		messages, _ := syscall.ParseNetlinkMessage(buffer[:size])
		for _, message := range messages {
			if message.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
				return
			}
			if inode, traffic := parseReply(message.Data); inode != 0 {
				into[inode] = traffic
			}
		}
	}
}

func dumpRequest(family byte) []byte {
	request := make([]byte, unix.SizeofNlMsghdr+requestSize)
	binary.NativeEndian.PutUint32(request, uint32(len(request)))
	binary.NativeEndian.PutUint16(request[4:], unix.SOCK_DIAG_BY_FAMILY)
	binary.NativeEndian.PutUint16(request[6:], unix.NLM_F_REQUEST|unix.NLM_F_DUMP)
	body := request[unix.SizeofNlMsghdr:]
	body[0] = family
	body[1] = unix.IPPROTO_TCP
	body[2] = 1 << (attributeInfo - 1)
	binary.NativeEndian.PutUint32(body[4:], carryingStates)
	return request
}

// parseReply returns inode 0 for a reply without the counts.
func parseReply(reply []byte) (inode uint64, traffic Traffic) {
	for at := replySize; at+unix.SizeofRtAttr <= len(reply); {
		size := int(binary.NativeEndian.Uint16(reply[at:]))
		if size < unix.SizeofRtAttr || at+size > len(reply) {
			break
		}
		info := reply[at+unix.SizeofRtAttr : at+size]
		if binary.NativeEndian.Uint16(reply[at+2:]) == attributeInfo && len(info) >= infoReceived+8 {
			traffic.Sent = int64(binary.NativeEndian.Uint64(info[infoSent:]))
			traffic.Received = int64(binary.NativeEndian.Uint64(info[infoReceived:]))
			return uint64(binary.NativeEndian.Uint32(reply[replyInode:])), traffic
		}
		at += (size + 3) &^ 3
	}
	return 0, Traffic{}
}

// Listens reports whether any of a process's sockets waits for clients, over TCP or on the node.
func (fs FS) Listens(pid int, sockets []uint64) bool {
	// In each table of proc_net(5), one column marks a listener and another has the inode.
	tables := []struct {
		name, mark              string
		markColumn, inodeColumn int
	}{{"unix", "00010000", 3, 6}, {"tcp", "0A", 3, 9}, {"tcp6", "0A", 3, 9}}
	if len(sockets) == 0 {
		return false
	}
	for _, table := range tables {
		content, _ := proc.ReadKernelFile(filepath.Join(fs.dir(pid), "net", table.name))
		for line := range strings.Lines(content) {
			columns := strings.Fields(line)
			if len(columns) <= table.inodeColumn || columns[table.markColumn] != table.mark {
				continue
			}
			inode, _ := strconv.ParseUint(columns[table.inodeColumn], 10, 64)
			if slices.Contains(sockets, inode) {
				return true
			}
		}
	}
	return false
}
