package pbs

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gridexec/gridexec/grid"
)

func TestCommentsAndHoldsAreClassed(t *testing.T) {
	const down, chunks = "Not Running: Node is in an ineligible state: down", "Resource_List.select"
	for _, c := range []struct {
		state string
		has   map[string]string
		want  grid.Obstacle
	}{
		{"Q", map[string]string{"comment": down, chunks: "1:ncpus=1"}, grid.NoObstacle},
		{"Q", map[string]string{"comment": down, chunks: "1:host=a+1:ncpus=1"}, grid.NoObstacle},
		{"Q", map[string]string{"comment": down, chunks: "1:host=a+vnode=b"}, grid.Blocked},
		{"Q", map[string]string{"comment": "Not Running: Node is in an ineligible state: job-exclusive", chunks: "1:host=a"}, grid.NoObstacle},
		{"W", map[string]string{"comment": "Not Running: Queue not started."}, grid.NoObstacle},
		{"H", map[string]string{"depend": "afterok:1.head1", "Hold_Types": "s"}, grid.NoObstacle},
		{"H", map[string]string{"depend": "afterok:1.head1", "Hold_Types": "us"}, grid.Blocked},
		{"H", map[string]string{"comment": "job held, too many failed attempts to run"}, grid.Hopeless},
	} {
		c.has["job_state"] = c.state
		assert.Equal(t, c.want, record{attributes: c.has}.job().Obstacle, c.has)
	}
}
