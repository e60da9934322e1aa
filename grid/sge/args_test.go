package sge

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/grid"
)

func TestResourcesBecomeFlags(t *testing.T) {
	full := grid.Resources{CPUs: 3, Memory: 1 << 30, Time: 1500 * time.Millisecond, Queue: "q", Account: "a"}
	for _, c := range []struct {
		mode grid.MemoryMode
		args []string
		want string
	}{
		{grid.MemoryPerCPU, []string{"-pe", "smp"}, "-r n -m n -pe smp 3 -l h_vmem=342M -l h_rt=2 -q q -A a"},
		{grid.MemoryPerJob, []string{"-pe smp"}, "-r n -m n -pe smp 3 -l h_vmem=1024M -l h_rt=2 -q q -A a"},
		{grid.MemoryUnsent, []string{"-pe smp", "-p", "-5"}, "-r n -m n -pe smp 3 -l h_rt=2 -q q -A a -p -5"},
		{grid.MemoryPerCPU, []string{"-pe mpi 8-16"}, "-r n -m n -pe mpi 8-16 -l h_vmem=128M -l h_rt=2 -q q -A a"},
		{grid.MemoryPerCPU, []string{"-l mem_free=1G,h_rt=9 -q x -A y -m e -r y"}, "-l mem_free=1G,h_rt=9 -q x -A y -m e -r y"},
		{grid.MemoryUnsent, []string{"-soft -l h_rt=9 -q x"}, "-r n -m n -l h_rt=2 -q q -A a -soft -l h_rt=9 -q x"},
	} {
		e, err := parseExtras(c.args)
		require.NoError(t, err)
		args := qsubArgs(grid.Request{Count: 1, Resources: full}, e, c.mode)
		assert.Equal(t, c.want, strings.Join(args[slices.Index(args, "-hard")+1:], " "))
	}
	args := qsubArgs(grid.Request{Count: 1}, extras{}, grid.MemoryPerCPU)
	assert.Equal(t, []string{"-r", "n", "-m", "n"}, args[slices.Index(args, "-hard")+1:], "nothing was asked for")
}

func TestWhatCannotBeExpressedIsRefused(t *testing.T) {
	s := &scheduler{}
	for words, r := range map[string]grid.Resources{
		"qconf -sc": {GPUs: 1}, "-pe mpi 32": {Nodes: 2}, `"a b"`: {Account: "a b"}, `"é"`: {Queue: "é"},
		`"-N"`:          {SubmitArgs: []string{"-h", "-N", "x"}},
		`"-sync"`:       {SubmitArgs: []string{"-P p -sync y"}},
		`"-w v"`:        {SubmitArgs: []string{"-w v"}},
		`"-w p"`:        {SubmitArgs: []string{"-w", "p"}},
		`"script.sh"`:   {SubmitArgs: []string{"-P", "p", "script.sh"}},
		`"--mem=1G"`:    {SubmitArgs: []string{"--mem=1G"}},
		`"-pe smp two"`: {SubmitArgs: []string{"-pe smp two"}},
	} {
		assert.ErrorContains(t, s.Check(r), words)
	}
	assert.NoError(t, s.Check(grid.Resources{Nodes: 2, SubmitArgs: []string{"-pe mpi 32", "-w e"}}))
}
