package wrapper

import (
	"errors"
	"testing"
	"time"

	"github.com/gpuwrap/gpuwrap/internal/config"
	"github.com/gpuwrap/gpuwrap/internal/task/child"
	. "github.com/gpuwrap/gpuwrap/test/expect"
)

func TestOnlyTheUsersOwnMistakeIsAWrongSetting(t *testing.T) {
	prepare := func(load func() (config.Config, error)) error {
		w := &wrapping{relay: &child.Relay{}, moreTime: make(chan time.Duration), givenUp: make(chan struct{}), stopServing: func() {}}
		_, err := w.prepareInTime(load)
		return err
	}
	fault := prepare(func() (config.Config, error) { panic("a bug") })
	Fails(t, fault, "internal error: a bug")
	_, stopsTheJob := errors.AsType[wrongSetting](fault)
	Equal(t, "a bug stops the job", stopsTheJob, false)

	mistake := prepare(func() (config.Config, error) { return config.Config{}, errors.New("no such flag") })
	_, stopsTheJob = errors.AsType[wrongSetting](mistake)
	Equal(t, "a mistake stops the job", stopsTheJob, true)
}
