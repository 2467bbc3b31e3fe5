package ray

import (
	"encoding/json"
	"io"
	"net"
	"time"
)

// invitation is how the workers find the head. Its file is removed once they have.
type invitation struct {
	Format int
	// Control is the address of the head's wrapper, and Address that of its Ray.
	Control, Address string
	Token            string
	TempDir          TempDir
	// UsersDir is where the user wants Ray's files, if not in TempDir.
	UsersDir string `json:",omitempty"`
}

// message is all that goes over a link. A worker greets with Token and Task, and then sends Joined or Failure.
// The head sends Address once its Ray is up, and in the end Stop.
type message struct {
	Token   string `json:",omitempty"`
	Task    int    `json:",omitempty"`
	Address string `json:",omitempty"`
	Joined  bool   `json:",omitempty"`
	Stop    bool   `json:",omitempty"`
	// KeepLogs is set if the driver failed, and Failure if the cluster did.
	KeepLogs bool   `json:",omitempty"`
	Failure  string `json:",omitempty"`
}

// keepAlive finds out in half a minute that a node has lost its power or network.
var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 4}

// link is the connection between a worker's wrapper and the head's.
type link struct {
	net.Conn
	decoder *json.Decoder
}

// maxReceived bounds what the other side of a link can make this one read.
const maxReceived = 64 << 10

func newLink(connection net.Conn) *link {
	return &link{connection, json.NewDecoder(io.LimitReader(connection, maxReceived))}
}

// send ignores errors, since the next receive notices a broken link.
func (l *link) send(m message) { _ = json.NewEncoder(l).Encode(m) }

func (l *link) receive() (m message, err error) {
	err = l.decoder.Decode(&m)
	return m, err
}
