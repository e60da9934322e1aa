package core_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAttemptsThatFailOneByOneShareTicksAndListings(t *testing.T) {
	const tasks = 3000
	s := newStage(t)
	for _, line := range []string{"hide fence", "set pack=1000", "add 1-3000", "down fences", "hold Fence", "cancel-all"} {
		s.command(strings.Fields(line))
	}
	answers := s.pending
	assert.Len(t, answers, tasks)
	s.ticks, s.calls["ListInbox"] = 0, 0
	for _, answer := range answers {
		s.wait(100 * time.Microsecond)
		s.step(answer)
	}
	s.wait(3 * time.Second)
	assert.Equal(t, 2*tasks, s.calls["Fence"], "each is tried again")
	assert.Less(t, s.ticks, tasks/50)
	assert.Less(t, s.calls["ListInbox"], tasks/50)
}
