package peers

import (
	"fmt"
	"hash/fnv"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

// Feed is a name that one of a job's processes on a node holds. The others can
// follow what the holder sends, and learn of its end when their connection closes.
type Feed struct {
	listener  net.Listener
	mu        sync.Mutex
	followers []net.Conn
}

// feedName fits a socket's 108 bytes, whatever the job's id and the name.
func feedName(jobID, name string) string {
	digest := fnv.New64a()
	digest.Write([]byte(name))
	return fmt.Sprintf("%sfeed-%x", prefix(jobID), digest.Sum64())
}

// ErrHeld means that another process holds the name.
var ErrHeld = syscall.EADDRINUSE

// Hold takes the name, until the Feed is closed or the process ends.
func Hold(jobID, name string) (*Feed, error) {
	listener, err := net.Listen("unix", feedName(jobID, name))
	if err != nil {
		return nil, err
	}
	f := &Feed{listener: listener}
	go func() {
		for {
			follower, err := listener.Accept()
			f.mu.Lock()
			if err != nil {
				for _, follower := range f.followers {
					_ = follower.Close()
				}
				f.followers = nil
				f.mu.Unlock()
				return
			}
			if sameUser(follower) {
				f.followers = append(f.followers, follower)
			} else {
				_ = follower.Close()
			}
			f.mu.Unlock()
		}
	}()
	return f, nil
}

// Send drops a follower that does not keep up, such as a stopped process.
func (f *Feed) Send(line []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followers = slices.DeleteFunc(f.followers, func(follower net.Conn) bool {
		_ = follower.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
		_, err := follower.Write(line)
		if err != nil {
			_ = follower.Close()
		}
		return err != nil
	})
}

// Close gives up the name.
func (f *Feed) Close() { _ = f.listener.Close() }

// Follow connects to the name's holder.
func Follow(jobID, name string) (net.Conn, error) {
	connection, err := net.Dial("unix", feedName(jobID, name))
	if err == nil && !sameUser(connection) {
		_ = connection.Close()
		return nil, errOtherUser
	}
	return connection, err
}
