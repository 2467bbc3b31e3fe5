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

// Precedence orders the processes that would hold one name.
type Precedence byte

// A holder that is First never gives way.
const (
	First Precedence = iota
	Second
	Last
)

// Feed is a name that one of a job's processes on a node holds. The others can
// follow what the holder sends, and learn of its end when their connection closes.
type Feed struct {
	listener  net.Listener
	mu        sync.Mutex
	followers []net.Conn
	// rivals gets the Precedence that each follower has announced.
	rivals chan Precedence
	closed chan struct{}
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
	f := &Feed{listener: listener, rivals: make(chan Precedence), closed: make(chan struct{})}
	go func() {
		g.acceptAll(listener, f.addFollower)
		close(f.closed)
		f.dropFollowers()
	}()
	return f
}

func (f *Feed) addFollower(follower net.Conn) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.followers = append(f.followers, follower)
	go f.hear(follower)
}

// Announce tells a name's holder how good the follower's own claim is.
func Announce(holder net.Conn, own Precedence) {
	_, _ = holder.Write([]byte{byte(own)}) // fails only if the holder has gone
}

func (f *Feed) hear(follower net.Conn) {
	var announced [1]byte
	if _, err := follower.Read(announced[:]); err != nil {
		return
	}
	select {
	case f.rivals <- Precedence(announced[0]):
	case <-f.closed:
	}
}

// AwaitRival reports true once a follower has announced a better claim than own, and false once the Feed is closed.
func (f *Feed) AwaitRival(own Precedence) bool {
	for {
		select {
		case rival := <-f.rivals:
			if rival < own {
				return true
			}
		case <-f.closed:
			return false
		}
	}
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
