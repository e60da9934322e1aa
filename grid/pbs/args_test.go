package pbs

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
)

// sent is what follows the flags that every job has.
func sent(t *testing.T, mode grid.MemoryMode, count int, r grid.Resources) string {
	t.Helper()
	s := &scheduler{memoryMode: mode}
	require.NoError(t, s.Check(r))
	given, err := parseSubmitArgs(r.SubmitArgs)
	require.NoError(t, err)
	args := strings.Join(s.qsubArgs(grid.Request{Token: "t", Count: count, Resources: r}, given), " ")
	rest, ok := strings.CutPrefix(args, "-f -N t -S /bin/bash -j oe -o localhost:/dev/null -k n -C grid_token=t ")
	require.True(t, ok, args)
	return strings.TrimSpace(strings.TrimPrefix(rest, "-r n -m n"))
}

func TestResourcesBecomeFlags(t *testing.T) {
	words := strings.Fields
	for flags, r := range map[string]grid.Resources{
		"": {},
		"-q short -A p -l select=1:ncpus=4:mem=2mb:ngpus=2 -l walltime=100:00:01": {
			CPUs: 4, Memory: 1<<20 + 1, GPUs: 2, Time: 100*time.Hour + 1, Queue: "short", Account: "p",
		},
		"-l select=2 -l place=scatter":                        {Nodes: 2},
		"-l select=6:ncpus=2:mpiprocs=1":                      {Tasks: 6, CPUs: 2},
		"-l select=1:ncpus=6:mpiprocs=6:ompthreads=1:mem=1mb": {Tasks: 6, Memory: 1},
		"-l select=1:ncpus=6:mpiprocs=3:ompthreads=2+2:ncpus=4:mpiprocs=2:ompthreads=2 -l place=scatter": {Nodes: 3, Tasks: 7, CPUs: 2},

		"-l select=2 -l place=excl":  {Nodes: 2, SubmitArgs: words("-lplace=excl")},
		"-h -q b -A y -l walltime=9": {Queue: "a", Account: "x", Time: time.Hour, SubmitArgs: words("-hqb -A y -l walltime=9")},
		"-r y -m e":                  {SubmitArgs: words("-ry -me")},
		"-v -N":                      {SubmitArgs: words("-v -N")},
		"-l mem=1mb -l ncpus=8":      {CPUs: 2, Memory: 1, SubmitArgs: words("-lncpus=8")},
		"-l nodes=2:ppn=4":           {SubmitArgs: words("-lnodes=2:ppn=4")},
		"-l select=1:ncpus=8:mem=1mb -l a=b,c='d,e'": {CPUs: 2, Memory: 1, SubmitArgs: words("-la=b,select=1:ncpus=8,c='d,e'")},
		"-l select=vmem=1:mem=1mb+2:mem=5gb":         {Memory: 1, SubmitArgs: words("-lselect=vmem=1+2:mem=5gb")},
	} {
		assert.Equal(t, flags, sent(t, grid.MemoryPerJob, 1, r))
	}
	assert.Equal(t, "-l select=1:ncpus=2", sent(t, grid.MemoryUnsent, 1, grid.Resources{CPUs: 2, Memory: 1}))
	assert.Equal(t, "-J 0-1 -r y -m n", sent(t, grid.MemoryPerJob, 2, grid.Resources{}))

	throttled := grid.Resources{SubmitArgs: words("-Wgroup_list=g,max_run_subjobs=2")}
	assert.Equal(t, "-W group_list=g", sent(t, grid.MemoryPerJob, 1, throttled))
	assert.Equal(t, "-J 0-1 -r y -m n -W group_list=g -W max_run_subjobs=2", sent(t, grid.MemoryPerJob, 2, throttled))
}

func TestWhatCannotBeExpressedIsRefused(t *testing.T) {
	s := &scheduler{memoryMode: grid.MemoryPerCPU}
	for words, r := range map[string]grid.Resources{
		"GPU's type":      {GPUs: 1, GPUType: "a100"},
		"for each CPU":    {Memory: 1},
		"cannot fill":     {Nodes: 3, Tasks: 2},
		"QUEUE@SERVER":    {Queue: "a@-b"},
		"in one place":    {Nodes: 2, SubmitArgs: []string{"-lselect=1"}},
		"sets nodes":      {CPUs: 2, SubmitArgs: []string{"-lnodes=1"}},
		"the whole job":   {Tasks: 2, SubmitArgs: []string{"-lmem=1gb"}},
		"lacks its value": {SubmitArgs: []string{"-q"}},
	} {
		assert.ErrorContains(t, s.Check(r), words)
	}
	for _, args := range []string{
		"-Nx", "-hVN x", "-J 0-3", "-o x", "-e x", "-j n", "-koe", "-Roe", "-I", "-z", "-S /bin/csh", "-C x", "-u root", "-t 1-3",
		"-Wblock=true", "-W depend=afterok:1,Job_Name=x", "job.sh", "-h job.sh", "-- /bin/true", "-", "--version",
	} {
		assert.ErrorContains(t, s.Check(grid.Resources{SubmitArgs: strings.Fields(args)}), "submit argument", args)
	}
}
