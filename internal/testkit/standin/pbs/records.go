package pbs

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gridexec/gridexec/internal/testkit/standin"
)

// FailedLaunches is a value for Job.Shown: the hold that the server puts on a job that it cannot start.
const FailedLaunches = "H after failed launches"

func idOf(j *standin.Job) string {
	if j.Indices == nil {
		return wholeID(j)
	}
	return fmt.Sprintf("%d[%d].%s", j.Number, j.Index, Server)
}

func wholeID(j *standin.Job) string {
	if j.Indices == nil {
		return fmt.Sprintf("%d.%s", j.Number, Server)
	}
	return fmt.Sprintf("%d[].%s", j.Number, Server)
}

// family is a plain job, or the elements of an array.
type family []*standin.Job

func (f family) finished() bool {
	return !slices.ContainsFunc(f, func(j *standin.Job) bool { return j.Phase != standin.Ended })
}

// families is what the server holds. Without history, a job is gone as soon as it has finished.
func (c *Cluster) families(s *standin.State) []family {
	var all []family
	for _, j := range s.All() {
		if len(all) == 0 || all[len(all)-1][0].Submission != j.Submission {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], j)
	}
	return slices.DeleteFunc(all, func(f family) bool { return f.finished() && (!c.options.History || f[0].Forgotten) })
}

// record is an ID and its attributes in the order in which they are printed.
type record struct {
	id         string
	attributes [][2]string
}

func (r *record) set(name string, value any) {
	r.attributes = append(r.attributes, [2]string{name, fmt.Sprint(value)})
}

// status is the part of a record that changes.
type status struct {
	state, comment string
	substate       int
	exit           *int
	ran            *standin.Job
}

func clock(d time.Duration) string {
	return fmt.Sprintf("%02d:%02d:%02d", int(d.Hours()), int(d.Minutes())%60, int(d.Seconds())%60)
}

func (c *Cluster) record(id string, j *standin.Job, s status) record {
	r, want := record{id: id}, requestOf(j)
	r.set("Job_Name", j.Name)
	r.set("Job_Owner", c.user+"@login1")
	if s.ran != nil {
		usedKB, end := j.PeakMemory>>10, j.EndedAt
		if j.Cause == standin.MemoryLimit {
			usedKB = want.memoryKB + 1024
		}
		if j.Phase != standin.Ended {
			end = time.Now()
		}
		r.set("resources_used.cput", clock(j.CPU))
		r.set("resources_used.mem", fmt.Sprint(usedKB, "kb"))
		r.set("resources_used.walltime", clock(time.Duration(float64(end.Sub(j.StartedAt))/c.options.Minute.Minutes())))
	}
	r.set("job_state", s.state)
	r.set("queue", want.queue)
	r.set("server", Server)
	r.set("ctime", j.SubmittedAt.Format(time.ANSIC))
	if s.ran != nil {
		r.set("exec_host", fmt.Sprintf("%s/0*%d", cmp.Or(j.Host, onlineNode), want.ncpus))
	}
	r.set("Output_Path", want.output)
	r.set("Rerunable", map[bool]string{true: "True", false: "False"}[want.rerunnable])
	if want.memoryKB > 0 {
		r.set("Resource_List.mem", fmt.Sprint(want.memoryKB, "kb"))
	}
	r.set("Resource_List.ncpus", want.ncpus)
	r.set("Resource_List.select", cmp.Or(want.resources["select"], "1:ncpus=1"))
	if j.Limit > 0 {
		r.set("Resource_List.walltime", clock(j.Limit))
	}
	r.set("substate", s.substate)
	var variables []string
	for _, v := range want.variables {
		variables = append(variables, strings.NewReplacer(",", `\,`, "'", `\'`).Replace(v))
	}
	r.set("Variable_List", strings.Join(variables, ","))
	if s.comment != "" {
		r.set("comment", s.comment)
	}
	r.set("etime", j.SubmittedAt.Format(time.ANSIC))
	if s.ran != nil {
		r.set("run_count", j.Runs)
	}
	if s.exit != nil {
		r.set("Exit_status", *s.exit)
	}
	if j.Indices == nil || s.ran == nil { // an element loses them when it starts
		r.set("Submit_arguments", strings.Join(j.Args, " "))
	}
	return r
}

// status is that of a plain job, or of an element that has a record of its own.
func (c *Cluster) status(j *standin.Job) status {
	s := status{state: "R", substate: 42}
	if j.Runs > 0 {
		s.ran, s.comment = j, j.StartedAt.Format("Job run at Mon Jan 02 at 15:04")+fmt.Sprintf(" on (node01:ncpus=%d)", requestOf(j).ncpus)
	}
	switch {
	case j.Phase == standin.Ended:
		c.finish(j, &s)
	case j.Shown == FailedLaunches:
		s = status{state: "H", substate: 20, comment: "job held, too many failed attempts to run", exit: new(-3)}
	case j.Shown != "":
		s.state = j.Shown
	case j.Phase == standin.Queued:
		s.state, s.substate, s.comment = "Q", 10, waitComment(j)
	case j.Cause != "":
		s.state, s.substate = "E", 51
	}
	return s
}

func (c *Cluster) finish(j *standin.Job, s *status) {
	s.state, s.substate = "F", 93
	if j.Signal != 0 {
		s.exit = new(256 + int(j.Signal))
	} else if j.Runs > 0 {
		s.exit = new(j.Code)
	}
	ending := "failed"
	switch limitCodes := c.options.Flavour != OpenPBS20; {
	case j.Cause == standin.Cancelled:
		s.substate, ending = 91, "terminated"
		if c.options.Flavour != OpenPBS20 && j.Runs > 0 {
			ending += " by " + cmp.Or(c.deleters[idOf(j)], c.deleters[wholeID(j)], c.user) + "@login1"
		}
	case j.Cause == standin.TimeLimit && limitCodes:
		s.exit, ending = new(-29), "exceeded resource walltime"
	case j.Cause == standin.MemoryLimit && limitCodes:
		s.exit, ending = new(-27), "exceeded resource mem"
	case j.Cause == standin.NodeFailure:
		s.exit = new(-20)
	case j.Cause == standin.LaunchError:
		s.exit = new(-1)
	case j.Cause == "" && j.Signal == 0 && j.Code == 0:
		s.substate, ending = 92, "finished"
	}
	if s.comment != "" {
		s.comment += " and " + ending
	}
}

// arrayStatus has the exit status of whichever element ended last.
func (f family) arrayStatus() status {
	s := status{state: "Q", substate: 10, comment: waitComment(f[0])}
	var last time.Time
	for _, j := range f {
		if j.Runs > 0 {
			s.state, s.substate, s.comment = "B", 70, j.StartedAt.Format("Job Array Began at Mon Jan 02 at 15:04")
		}
		if j.Phase == standin.Ended && j.EndedAt.After(last) {
			last, s.exit = j.EndedAt, new(min(j.Code+int(j.Signal), 1))
		}
	}
	if f.finished() {
		s.state, s.substate = "F", 92
	} else if i := slices.IndexFunc(f, func(j *standin.Job) bool { return j.Shown == FailedLaunches }); i >= 0 {
		s.state, s.substate = "H", 20
		s.comment = "Job Array Held, too many failed attempts to run subjob " + idOf(f[i])
	}
	return s
}

func (c *Cluster) wholeRecord(f family) record {
	if f[0].Indices == nil {
		return c.record(wholeID(f[0]), f[0], c.status(f[0]))
	}
	r := c.record(wholeID(f[0]), f[0], f.arrayStatus())
	r.set("array", "True")
	counts := map[standin.Phase]int{}
	for _, j := range f {
		counts[j.Phase]++
	}
	r.set("array_state_count", fmt.Sprintf("Queued:%d Running:%d Exiting:0 Expired:%d", counts[standin.Queued], counts[standin.Running], counts[standin.Ended]))
	r.set("array_indices_submitted", fmt.Sprintf("%d-%d", f[0].Index, f[len(f)-1].Index))
	return r
}

// elementRecord is made up from the array's, whose status is given, where the server keeps none.
func (c *Cluster) elementRecord(j *standin.Job, array status) record {
	s := c.status(j)
	switch {
	case j.Phase == standin.Ended && (!c.options.History || j.Runs == 0 && j.Cause == standin.Cancelled):
		array.state, array.comment = "X", "Subjob finished"
		return c.record(idOf(j), j, array)
	case s.state == "Q":
		s, s.state = array, "Q"
	case s.state == "F" && array.state != "F":
		s.state = "X"
	}
	r := c.record(idOf(j), j, s)
	r.set("array_id", wholeID(j))
	r.set("array_index", j.Index)
	return r
}
