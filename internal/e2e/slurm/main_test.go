// Package slurm_test runs the built run-task on real Slurm clusters, as a user without root.
package slurm_test

import (
	"flag"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/gridexec/gridexec/internal/testkit/e2e"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for Slurm, so the number of cores is too low a default. -parallel still wins.
	if err := flag.Set("test.parallel", "10"); err != nil {
		panic(err)
	}
	e2e.Main(m)
}

type cluster struct {
	*lab.SlurmLab
	accounting, cgroupV2 bool
}

func newCluster(t *testing.T, o lab.SlurmOptions) cluster {
	t.Helper()
	return cluster{lab.Slurm(t, o), o.Accounting, o.CgroupV2}
}

// behaviour is a test that shares its cluster with others. It is named for its function.
type behaviour func(*testing.T, cluster)

func (b behaviour) name() string {
	name := runtime.FuncForPC(reflect.ValueOf(b).Pointer()).Name()
	return name[strings.LastIndexByte(name, '.')+1:]
}

func (c cluster) check(t *testing.T, behaviours ...behaviour) {
	for _, b := range behaviours {
		t.Run(b.name(), func(t *testing.T) {
			t.Parallel()
			b(t, c)
		})
	}
}

var endings = []behaviour{
	aTaskOverItsTimeIsTimeLimit,
	oneTaskGivesItsOutputAndCode,
	aTaskOverItsMemoryIsOutOfMemory,
	aForeignCancelIsNoSuccess,
	aKilledWrapperGetsTheRecordsVerdict,
	aRequeuedTaskRunsOneCopyAtATime,
	aRequeuedJobsSecondRunStartsNothing,
	completedWithoutRunningIsNeverStarted,
	aRenamedJobIsFollowedThroughAResumeAndCancelled,
}

func TestWithoutAccounting(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.SlurmOptions{})
	c.Run(t, "scontrol", "update", "PartitionName=main", "Nodes=n[1-3]")
	c.Run(t, "scontrol", "create", "PartitionName=lone", "Nodes=n4")
	c.Run(t, "scontrol", "create", "PartitionName=unseen", "Nodes=n[1-3]", "Hidden=YES")
	c.check(t, slices.Concat(endings, []behaviour{
		aKilledWrapperWithNoRecordIsLost,
		aPartialOutputIsNoSilentSuccess,

		aKilledOwnerIsResumed,
		anOwnerKilledDuringASubmitIsResumed,
		ctrlCCancelsTheRunsJobsAndNoOthers,
		cancellingAQueuedTaskSparesItsArray,
		anOwnerInsideAJobHandsOnNothingOfIt,

		aPipelineInOneFileIsRightOnTheSecondDay,
		aPipelineOfFourCommandsIsRightOnTheSecondDay,

		badInputSubmitsNothing,
		aSecondOwnerSubmitsNothing,
		aMissingPartitionIsRefusedInOneSubmit,
		oddBytesArriveUnchanged,

		aFailedSubmitThatWasAcceptedIsFoundByItsToken,
		aSubmitAcceptedAfterTheFenceRunsNothing,
		aHungSubmitRunsItsTasksOnce,
		anUnknownRefusalThatRepeatsIsFinal,
		aFrontThatCannotConnectRefusesNothing,
		aHungCancelIsRepeated,
		aBrokenListingFailsNoTask,
		aListingThatLacksLiveJobsRunsNothingTwice,
		aTaskThatIsNeverListedIsLostUntilItsMarkerComes,

		jobsBehindABusyNodeAllRun,
		aHiddenPartitionsJobsAreAlive,
		theUsersSlurmVariablesChangeNothing,
		aLimitThatNeverClearsIsRefused,
		whereArraysAreBannedJobsGoSingly,
		memoryCanBeAskedForByCPU,
		anOldSqueueIsUnderstood,
	})...)
}

func TestWithAccounting(t *testing.T) {
	t.Parallel()
	c := newCluster(t, lab.SlurmOptions{Accounting: true, Set: []string{"AccountingStorageEnforce=limits,qos"}})
	c.AddAccount(t, lab.AccountedUser, "open")
	c.AddAccount(t, lab.AccountedUser, "capped", "MaxSubmitJobs=5")
	c.check(t, slices.Concat(endings, []behaviour{
		aSubmitLimitIsWaitedOut,
		aPackOverTheLimitForOneUserShrinks,
		aPendingJobIsSentAgainUnlessItsOwnUserCancelledIt,
		laggingAccountingIsWaitedFor,
		theRecordOfAReusedIDIsNotBelieved,
		aRecordFromBeforeMidnightIsFound,
		jobsOnAnotherClusterAreFollowedThere,
	})...)
}
