package ownerjob

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
	_ "github.com/gridexec/gridexec/grid/slurm"
	"github.com/gridexec/gridexec/internal/rundir"
)

// queue is a scheduler that gives these answers in turn, and then accepts. An uncertain answer with an ID leaves a job.
type queue struct {
	grid.Scheduler
	answers  []grid.Receipt
	requests []grid.Request
	jobs     []grid.Job
}

func (q *queue) Submit(_ context.Context, r grid.Request) grid.Receipt {
	q.requests = append(q.requests, r)
	answer := grid.Receipt{Outcome: grid.Accepted, IDs: []string{strconv.Itoa(len(q.requests))}}
	if len(q.answers) > 0 {
		answer, q.answers = q.answers[0], q.answers[1:]
	}
	if answer.IDs != nil {
		q.jobs = append(q.jobs, grid.Job{JobID: grid.JobID{ID: answer.IDs[0], Token: r.Token}, Phase: grid.Pending})
	}
	return answer
}

func (q *queue) List(context.Context, string, []grid.JobID) ([]grid.Job, error) { return q.jobs, nil }

func (q *queue) Cancel(_ context.Context, ids []grid.JobID) error {
	q.jobs = slices.DeleteFunc(q.jobs, func(job grid.Job) bool { return slices.Contains(ids, job.JobID) })
	return nil
}

func newChain(t *testing.T, q *queue) *Chain {
	return &Chain{
		Dir: t.TempDir(), Scheduler: q, Pause: time.Millisecond, Template: grid.Request{Resources: grid.Resources{Time: time.Hour}},
		Record: Record{Scheduler: "slurm", RunID: "r", Argv: []string{"run-task"}},
	}
}

// firstTerm is that of a chain's first job, which has the ID 1. The scheduler then gives these answers.
func firstTerm(t *testing.T, answers ...grid.Receipt) (*Term, *queue) {
	q := &queue{}
	c := newChain(t, q)
	require.NoError(t, c.Start(t.Context()))
	q.jobs[0].Phase, q.answers = grid.Running, answers
	term, err := c.TakeOver(t.Context(), "me", t.Logf)
	require.NoError(t, err)
	t.Cleanup(term.Close)
	return term, q
}

func TestAJobWhoseAnswerWasLostIsFoundAndNotSentAgain(t *testing.T) {
	q := &queue{answers: []grid.Receipt{{IDs: []string{"7"}}}}
	c := newChain(t, q)
	require.NoError(t, c.Start(t.Context()))
	saved, err := Load(t.Context(), c.Dir)
	require.NoError(t, err)
	assert.Equal(t, "job 7", saved.NextName())
	assert.Len(t, q.requests, 1)
}

func TestAJobThatAppearsAfterItWasSentAgainIsNotNeeded(t *testing.T) {
	q := &queue{answers: []grid.Receipt{{Message: "timeout"}}}
	c := newChain(t, q)
	require.NoError(t, c.Start(t.Context()))
	_, err := LoadAsNext(t.Context(), c.Dir, q.requests[0].Token)
	require.ErrorIs(t, err, ErrReplaced)
	_, err = LoadAsNext(t.Context(), c.Dir, q.requests[1].Token)
	require.NoError(t, err)
}

func TestAFullQueueIsOutlastedButAnErrorThatRepeatsIsNot(t *testing.T) {
	term, q := firstTerm(t, slices.Repeat([]grid.Receipt{{Outcome: grid.RefusedForNow}}, 10)...)
	require.NoError(t, term.QueueSuccessor(t.Context()))
	assert.Equal(t, []string{"--dependency=afterany:1"}, q.requests[11].Resources.SubmitArgs)

	term, _ = firstTerm(t, slices.Repeat([]grid.Receipt{{Complained: true, Message: "odd"}}, mostComplaints)...)
	require.ErrorContains(t, term.QueueSuccessor(t.Context()), "odd")
}

// slowToConsider is a scheduler that finds no obstacle to its first job until the third listing.
type slowToConsider struct {
	queue
	then     grid.Obstacle
	listings int
}

func (s *slowToConsider) List(context.Context, string, []grid.JobID) ([]grid.Job, error) {
	if s.listings++; s.listings >= 3 {
		s.jobs[0].Obstacle = s.then
	}
	return s.jobs, nil
}

func TestTheFirstJobIsWatchedUntilTheSchedulerHasConsideredIt(t *testing.T) {
	start := func(then grid.Obstacle) (listings int, _ error) {
		scheduler, c := &slowToConsider{then: then}, newChain(t, nil)
		c.Scheduler = scheduler
		err := c.Start(t.Context())
		return scheduler.listings, err
	}
	_, err := start(grid.Hopeless)
	require.ErrorContains(t, err, "could never start")
	for obstacle, want := range map[grid.Obstacle]int{grid.Blocked: 3, grid.NoObstacle: mostLooks} {
		listings, err := start(obstacle)
		require.NoError(t, err)
		assert.Equal(t, want, listings, obstacle)
	}
}

func TestAHandoverReplacesASuccessorThatCannotServe(t *testing.T) {
	for name, c := range map[string]struct {
		job     grid.Job
		submits int
	}{
		"queued":        {grid.Job{Phase: grid.Pending}, 2},
		"cancelled":     {grid.Job{Phase: grid.Ended}, 3},
		"hopeless":      {grid.Job{Phase: grid.Pending, Obstacle: grid.Hopeless}, 3},
		"started early": {grid.Job{Phase: grid.Running}, 3},
	} {
		term, q := firstTerm(t)
		require.NoError(t, term.QueueSuccessor(t.Context()))
		q.jobs[1].Phase, q.jobs[1].Obstacle = c.job.Phase, c.job.Obstacle
		require.NoError(t, term.HandOver(t.Context()))
		assert.Len(t, q.requests, c.submits, name)
		assert.False(t, slices.ContainsFunc(q.jobs, func(job grid.Job) bool { return job.Obstacle == grid.Hopeless }), name)
	}
}

func TestAnOwnerThatLastsClearsTheCountOfThoseThatDidNot(t *testing.T) {
	term, _ := firstTerm(t)
	term.chain.Template.Resources.Time = time.Millisecond
	require.NoError(t, term.QueueSuccessor(t.Context()))
	require.Eventually(t, func() bool {
		saved, err := Load(t.Context(), term.chain.Dir)
		return err == nil && saved.Brief == 0
	}, time.Minute, time.Millisecond)
}

func TestTheJobTakesNoDefaultThatIsMeantForTasks(t *testing.T) {
	c := newChain(t, nil)
	c.Template.Submitter = &grid.Submitter{Defaults: []string{"SBATCH_GPUS=4", "SBATCH_GRES=gpu:1", "SBATCH_MEM_PER_CPU=9G", "SBATCH_ACCOUNT=bio"}}
	assert.Equal(t, []string{"SBATCH_ACCOUNT=bio"}, c.request(nil).Submitter.Defaults)
}

func TestTheScriptKeepsTextAsText(t *testing.T) {
	const odd = "a 'b' $(exit 1) `c` %s\n#SBATCH"
	dir := filepath.Join(t.TempDir(), odd)
	require.NoError(t, os.Mkdir(dir, 0o700))
	bash := exec.Command("bash", "-c", string(script(dir, []string{"/bin/echo", odd})))
	require.NoError(t, bash.Run())
	log, err := os.ReadFile(rundir.Dir(dir).OwnerLog())
	require.NoError(t, err)
	assert.Equal(t, odd, strings.TrimSuffix(string(log), "\n"))
}
