package ray

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Dismissal is the head's order to stop, because the cluster has ended.
type Dismissal struct {
	// Failure is empty unless the cluster failed. The head has reported it.
	Failure  string
	KeepLogs bool
}

func (d Dismissal) Error() string { return d.Failure }

// Work joins the cluster, calls joined, and returns when this node has to stop. The error is
// a Dismissal, or what went wrong here. The caller must then call Stop, which the head waits for.
func (n *Node) Work(joined func()) error {
	ip, err := n.chosenIP()
	if err := cmp.Or(n.Args.check(), err); err != nil {
		n.tellHead(err)
		return err
	}
	invited, err := n.awaitInvitation()
	if err != nil {
		return err
	}
	head, err := n.greet(invited)
	if err != nil {
		return err
	}
	address := make(chan string, 1)
	ended := make(chan error, 1)
	go func() { ended <- n.listen(head, address) }()

	select {
	case invited.Address = <-address:
	case err := <-ended:
		return err
	case <-n.Interrupted:
		return errInterrupted
	}
	n.restartClock()
	// Unless the user chose one, the address that reaches the head is the one under which the head can reach this node.
	ip = cmp.Or(ip, head.LocalAddr().(*net.TCPAddr).IP.String())
	if err := n.start(invited, ip, ended); err != nil {
		head.send(message{Failure: err.Error()})
		return err
	}
	head.send(message{Joined: true})
	joined()

	select {
	case <-n.process.Done:
		err := n.exitReason()
		head.send(message{Failure: err.Error()})
		return err
	case err := <-ended:
		return err
	}
}

func (n *Node) greet(invited invitation) (*link, error) {
	dialer := net.Dialer{Deadline: n.deadline, KeepAliveConfig: keepAlive}
	connection, err := dialer.Dial("tcp", invited.Control)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be reached (if the nodes meet on another network, name it with --ray-interface): %w", n.name(0), err)
	}
	head := newLink(connection)
	n.held = append(n.held, head)
	head.send(message{Token: invited.Token, Task: n.Task})
	return head, nil
}

// tellHead spares the head the wait for a node that cannot start. It does not wait
// long itself, since a head with the same fault leaves no invitation.
func (n *Node) tellHead(failure error) {
	const patience = 5 * time.Second
	n.Timeout = min(n.Timeout, patience)
	n.restartClock()
	invited, err := n.awaitInvitation()
	if err != nil {
		return
	}
	if head, err := n.greet(invited); err == nil {
		head.send(message{Failure: failure.Error()})
	}
}

func (n *Node) awaitInvitation() (invitation, error) {
	var invited invitation
	dir := filepath.Dir(n.Invitation)
	err := n.await(nil, func() (bool, error) {
		// Listing the directory makes NFS forget that the file was missing.
		_, _ = os.ReadDir(dir)
		return safefile.ReadJSON(n.Invitation, job.Format, &invited) == nil, nil
	})
	if err != nil {
		return invited, fmt.Errorf("no word from the head, %s, in %s (every node must see that directory): %w", n.name(0), dir, err)
	}
	return invited, nil
}

// listen passes on the address of the head's Ray, and returns when the head says to stop or is gone.
func (n *Node) listen(head *link, address chan<- string) error {
	for {
		received, err := head.receive()
		if err != nil {
			return fmt.Errorf("the head, %s, was killed or is down", n.name(0))
		}
		if received.Stop {
			return Dismissal{Failure: received.Failure, KeepLogs: received.KeepLogs}
		}
		address <- received.Address
	}
}
