package peers

import (
	"errors"
	"fmt"
	"hash/fnv"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// A name that is bound but takes no connection is just being taken or given up, or
	// else is none of gpuwrap's. These tries tell which.
	claimTries = 50
	claimPause = 10 * time.Millisecond
	// sendTimeout is how long a follower may keep the holder waiting.
	sendTimeout = 100 * time.Millisecond
)

// Feed is a name that one of a job's processes on a node holds. The others can
// follow what the holder sends, and learn of its end when their connection closes.
type Feed struct {
	listener  net.Listener
	mu        sync.Mutex
	followers []net.Conn
}

// Claim elects one of the job's processes on this node. The winner gets the Feed, and
// holds the name until it closes that or ends. Each of the others gets a connection to
// the holder. After an error, as when another user has bound the name, nobody is elected.
func Claim(jobID, name string) (won *Feed, holder net.Conn, err error) {
	return ownGroup(jobID).claim(name)
}

func (g group) claim(name string) (won *Feed, holder net.Conn, err error) {
	socket := feedSocket(name)
	for range claimTries {
		var listener net.Listener
		listener, err = net.Listen("unix", g.address(socket))
		if err == nil {
			return g.newFeed(listener), nil, nil
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return nil, nil, err
		}
		holder, err = g.dial(socket)
		if err == nil || errors.Is(err, errOtherUser) {
			return nil, holder, err
		}
		time.Sleep(claimPause)
	}
	return nil, nil, err
}

// feedSocket is short, so that a name of any length fits the 108 bytes of an address.
func feedSocket(name string) string {
	digest := fnv.New64a()
	digest.Write([]byte(name))
	return fmt.Sprintf("feed-%x", digest.Sum64())
}

func (g group) newFeed(listener net.Listener) *Feed {
	f := &Feed{listener: listener}
	go func() {
		g.acceptAll(listener, f.addFollower)
		f.dropFollowers()
	}()
	return f
}

func (f *Feed) addFollower(follower net.Conn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followers = append(f.followers, follower)
}

func (f *Feed) dropFollowers() {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, follower := range f.followers {
		_ = follower.Close()
	}
	f.followers = nil
}

// Send gives a line to each follower, and drops one that does not keep up, such as a stopped process.
func (f *Feed) Send(line []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followers = slices.DeleteFunc(f.followers, func(follower net.Conn) bool {
		_ = follower.SetWriteDeadline(time.Now().Add(sendTimeout))
		_, err := follower.Write(line)
		if err != nil {
			_ = follower.Close()
		}
		return err != nil
	})
}

// Close gives up the name.
func (f *Feed) Close() { _ = f.listener.Close() }
