package peers

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/gpuwrap/gpuwrap/test/expect"
)

// newJob returns an id that no other process on the machine uses.
func newJob() string { return "local-test-" + rand.Text()[:12] }

// victim is a group of some other user's. To it, the test's own sockets are a stranger's.
func victim() group { return group{uid: os.Geteuid() + 1, jobID: newJob()} }

func listen(t *testing.T, address string) net.Listener {
	t.Helper()
	listener, err := net.Listen("unix", address)
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func TestAWrapperIsLiveUnderEachIDUntilItStops(t *testing.T) {
	ids := []string{newJob(), newJob()}
	stop := Serve(ids, func(Request) Reply {
		t.Error("looking for a wrapper asked it for a window")
		return Reply{}
	})
	for _, id := range ids {
		Equal(t, "it is the one live wrapper", slices.Equal(Live(id), []int{os.Getpid()}), true)
	}
	Equal(t, "wrappers of another job", len(Live(newJob())), 0)
	stop()
	Eventually(t, "it to be live no longer", func() bool { return len(Live(ids[0])) == 0 })
}

func TestAnotherUsersSocketIsNoWrapper(t *testing.T) {
	g := victim()
	listen(t, g.address("42"))
	Equal(t, "sockets with a wrapper's name", len(g.listed()), 1)
	Equal(t, "live wrappers", len(g.live()), 0)
	_, err := g.ask(42, Request{})
	Fails(t, err, "another user")
}

func TestAnotherUsersConnectionIsClosed(t *testing.T) {
	g := victim()
	go g.acceptAll(listen(t, g.address("42")), func(net.Conn) { t.Error("a stranger's connection was served") })
	connection, err := net.Dial("unix", g.address("42"))
	Must(t, err)
	defer connection.Close()
	_, err = connection.Read(make([]byte, 1))
	Equal(t, "the connection was closed", errors.Is(err, io.EOF), true)
}

func TestFollowersHearTheHolderAndThenItsEnd(t *testing.T) {
	id := newJob()
	feed, _, err := Claim(id, "GPU-0")
	Must(t, err)
	second, holder, err := Claim(id, "GPU-0")
	Must(t, err)
	defer holder.Close()
	Equal(t, "the second claim's feed", second, nil)
	Eventually(t, "the follower to be accepted", func() bool {
		feed.mu.Lock()
		defer feed.mu.Unlock()
		return len(feed.followers) == 1
	})

	feed.Send([]byte("sample\n"))
	feed.Close()
	heard, err := io.ReadAll(bufio.NewReader(holder))
	Must(t, err)
	Equal(t, "heard", string(heard), "sample\n")

	Eventually(t, "the name to be free", func() bool {
		successor, _, _ := Claim(id, "GPU-0")
		if successor != nil {
			successor.Close()
		}
		return successor != nil
	})
}

func TestAFollowerThatDoesNotReadIsDropped(t *testing.T) {
	ours, theirs := net.Pipe()
	defer theirs.Close()
	feed := Feed{followers: []net.Conn{ours}}
	feed.Send([]byte("sample\n"))
	Equal(t, "followers", len(feed.followers), 0)
}

func TestAnotherUserHoldsNoName(t *testing.T) {
	g := victim()
	listen(t, g.address(feedSocket("GPU-0")))
	_, holder, err := g.claim("GPU-0")
	Fails(t, err, "another user")
	Equal(t, "the holder to follow", holder, nil)
}

func TestOnlyOneHasTheTurnAtATime(t *testing.T) {
	const takers = 8
	id := newJob()
	var holders, served atomic.Int32
	var all sync.WaitGroup
	for range takers {
		all.Go(func() {
			turn, err := TakeTurn(t.Context(), id)
			if err != nil {
				t.Error(err)
				return
			}
			Equal(t, "holders at once", holders.Add(1), 1)
			Live(id) // takes long enough for the others to try
			served.Add(1)
			holders.Add(-1)
			_ = turn.Close()
		})
	}
	all.Wait()
	Equal(t, "turns taken", served.Load(), takers)
}

func TestWaitingForTheTurnEnds(t *testing.T) {
	g := ownGroup(newJob())
	held, err := g.takeTurn(t.Context(), time.Hour)
	Must(t, err)
	defer held.Close()

	_, err = g.takeTurn(t.Context(), time.Millisecond)
	Fails(t, err, "converting a trace on this node for over 1ms")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = g.takeTurn(ctx, time.Hour)
	Equal(t, "it ends with its context", errors.Is(err, context.Canceled), true)
}

func TestAnotherUserCannotWithholdTheTurn(t *testing.T) {
	g := victim()
	listen(t, g.address(feedSocket(turnName)))
	turn, err := g.takeTurn(t.Context(), time.Millisecond)
	Must(t, err)
	Must(t, turn.Close())
}

// serveAs answers as the wrapper with this process id. A nil reply ends it without an answer.
func serveAs(t *testing.T, jobID string, pid int, reply *Reply) {
	g := ownGroup(jobID)
	go g.acceptAll(listen(t, g.address(strconv.Itoa(pid))), func(connection net.Conn) {
		if reply == nil {
			_, _ = bufio.NewReader(connection).ReadString('\n')
			_ = connection.Close()
			return
		}
		respond(connection, func(request Request) Reply {
			Equal(t, "the duration asked for", request.Duration, time.Second)
			return *reply
		})
	})
}
