package ray

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"github.com/gpuwrap/gpuwrap/internal/base/safefile"
	"github.com/gpuwrap/gpuwrap/internal/stored/job"
)

// Dismissal is the head's word that the cluster is over.
type Dismissal struct {
	// Failure is empty unless the cluster failed. The head has reported it.
	Failure  string
	KeepLogs bool
}

func (d Dismissal) Error() string { return d.Failure }

// Work joins the cluster, calls joined, and returns when this node has to stop:
// with a Dismissal, or with what went wrong here. The head waits for the Stop that must follow.
func (n *Node) Work(joined func()) error {
	var invited invitation
	err := n.await(nil, func() (bool, error) {
		// Listing the directory makes NFS forget that the file was missing.
		_, _ = os.ReadDir(filepath.Dir(n.Invitation))
		return safefile.ReadJSON(n.Invitation, job.Format, &invited) == nil, nil
	})
	if err != nil {
		return fmt.Errorf("no word from the head, %s, in %s, which all nodes must share: %w", n.name(0), filepath.Dir(n.Invitation), err)
	}
	dialer := net.Dialer{Deadline: n.deadline, KeepAliveConfig: keepAlive}
	connection, err := dialer.Dial("tcp", invited.Control)
	if err != nil {
		return fmt.Errorf("%s cannot be reached: %w", n.name(0), err)
	}
	head := newLink(connection)
	n.held = append(n.held, head)
	head.send(message{Token: invited.Token, Task: n.Task})
	address, ended := make(chan string, 1), make(chan error, 1)
	go func() { ended <- n.listen(head, address) }()

	select {
	case invited.Address = <-address:
	case err := <-ended:
		return err
	case <-n.Interrupted:
		return errInterrupted
	}
	n.restartClock()
	if err = n.start(invited, connection.LocalAddr().(*net.TCPAddr).IP.String(), ended); err == nil {
		head.send(message{Joined: true})
		joined()
		select {
		case <-n.process.Done:
			err = n.death()
		case err := <-ended:
			return err
		}
	}
	head.send(message{Failure: err.Error()})
	return err
}

func (n *Node) listen(head *link, address chan<- string) error {
	for {
		switch m, err := head.receive(); {
		case err != nil:
			return errors.New("the head, " + n.name(0) + ", was killed or is down")
		case m.Stop:
			return Dismissal{m.Failure, m.KeepLogs}
		default:
			address <- m.Address
		}
	}
}
