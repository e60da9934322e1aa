package defaults

import "time"

// Long runs, configuration and the doctor.
const (
	// MaxConfigBytes is a thousand times a usual configuration file, and stops a wrong path from filling memory.
	MaxConfigBytes = 1 << 20
	// OwnerPoll is how soon wait notices that a run has lost its owner. Each look is a pass over the tasks.
	OwnerPoll = 2 * time.Second
	// OwnerLeaving covers what an owner does after the last verdict: its summary, and closing the run.
	OwnerLeaving = SummaryTimeout + CloseTimeout
	// TwinWait is how long an equal one-task command that has only just begun may take to submit or to give way.
	TwinWait = time.Minute
	// OnEndTimeout is ample for a mail or a report, and keeps a hung command from holding a login node for ever.
	OnEndTimeout = 10 * time.Minute
	// DoctorQueueWait gets a small job through most queues, while its user still watches.
	DoctorQueueWait = 5 * time.Minute
	// DoctorMarkerWait outlasts the longest default attribute cache of NFS, which is 60 s.
	DoctorMarkerWait = 70 * time.Second
	// DoctorQuestion outlasts the 10 s after which Slurm's commands give their own reason for silence.
	DoctorQuestion = 20 * time.Second
	// DoctorPoll replaces Poll for the one job that a user is watching.
	DoctorPoll = 3 * time.Second
	// DoctorLook is the precision of the delays that the doctor measures.
	DoctorLook = 50 * time.Millisecond
	// DoctorLines keeps one answer of the scheduler short enough to paste.
	DoctorLines = 20
)
