package wrapper

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gridexec/gridexec/executor/internal/rundir"
)

var awkwardText = []string{
	"", " ", ";", " ; }", "\n#SBATCH -x\n", "\n#$ -q x", "\r\n#BSUB", "\n#PBS", "'", `\`, `\047`, "$(exit)", "`", "!!", "~", "*", "{a,b}",
	"a=b", "é", "\xff\x81'", "\x01", "\x7f", "\n" + tableStart + "0; exit\n",
}

func textGen() *rapid.Generator[string] {
	piece := rapid.OneOf(rapid.SampledFrom(awkwardText), rapid.Map(rapid.SliceOfN(rapid.ByteMin(1), 0, 4), func(b []byte) string { return string(b) }))
	return rapid.Map(rapid.SliceOfN(piece, 0, 3), func(pieces []string) string { return strings.Join(pieces, "") })
}

func attemptGen(t *rapid.T) Attempt {
	text := func() string { return textGen().Draw(t, "text") }
	list := func() []string { return append([]string(nil), rapid.SliceOfN(textGen(), 0, 3).Draw(t, "list")...) }
	return Attempt{
		ID:   rundir.AttemptID{Task: rapid.IntMin(1).Draw(t, "task"), Number: rapid.IntMin(1).Draw(t, "number")},
		Name: text(), Hash: text(), Script: text(), Dir: text(), EnvHash: text(), Argv: list(), Env: list(), Outputs: list(),
		Time: time.Duration(rapid.Int64().Draw(t, "time")), AllowOOM: rapid.Bool().Draw(t, "allow"),
	}
}

func TestTheTableComesBackWholeAndLooksLikeNoDirective(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		jobs := rapid.SliceOfN(rapid.SliceOfN(rapid.Custom(attemptGen), 1, 3), 1, 3).Draw(t, "jobs")
		script := Script(Submit{Dir: rundir.Dir(textGen().Draw(t, "dir")), RunID: textGen().Draw(t, "id"), Jobs: jobs})
		parsed, err := ParseScript(append([]byte("#!/bin/bash\ngrid_index=0\n"), script...))
		require.NoError(t, err)
		require.Equal(t, jobs, parsed)
		require.Regexp(t, `^[\n -"$-~]*$`, string(script[len(source):]))
		_, err = ParseScript(script[:rapid.IntRange(len(source), len(script)-1).Draw(t, "cut")])
		require.Error(t, err)
	})
}

func TestTheWrapperIsVerbatimAndLooksLikeNoDirective(t *testing.T) {
	assert.True(t, bytes.HasPrefix(Script(Submit{}), []byte(source)))
	assert.Regexp(t, `^[\t\n -~]*$`, source)
	assert.NotRegexp(t, `(?m)^\s*#(\S|\s*(SBATCH|BSUB|PBS|\$))`, source)
}

func TestBashReadsEveryWordBack(t *testing.T) {
	f := parallel(t)
	words := slices.Concat(awkwardText, rapid.SliceOfN(textGen(), 300, 300).Example())
	for c := 1; c < 256; c++ {
		words = append(words, string([]byte{byte(c)}), string([]byte{byte(c), '7'}))
	}
	f.jobEnv = append(f.jobEnv, "LC_ALL=C.UTF-8")
	require.Equal(t, 0, f.run(Attempt{Argv: append([]string{"printf", `%s\0`}, words...)}))
	assert.Equal(t, strings.Join(words, "\x00")+"\x00", f.stdout())
}

func TestAJobParsesOnlyItsOwnRow(t *testing.T) {
	f := parallel(t)
	f.index = 999
	f.Jobs = slices.Repeat([][]Attempt{{{ID: first, Script: "other"}}}, f.index)
	j := f.startScript(strings.ReplaceAll(f.script(leavesTrace), " other ", " ) ' "))
	assert.Equal(t, 0, j.wait())
	assert.Empty(t, j.output())
	assert.FileExists(t, f.in("ran"))
}

func TestAJobWithoutAWholeRowRunsNothing(t *testing.T) {
	f := parallel(t)
	script := f.script(Attempt{Argv: []string{"touch", "ran", "; }", "more"}})
	for _, broken := range []string{
		script[:strings.LastIndex(script, " more")],
		script[:strings.LastIndex(script, "' more")],
		strings.Replace(script, "grid_index=0", "grid_index=1", 1),
		strings.Replace(script, "grid_index=0", "grid_index=undefined", 1),
		strings.Replace(script, "grid_index=0", "", 1),
	} {
		assert.Equal(t, 125, f.startScript(broken).wait())
		f.requireNothingRan()
	}
}

func FuzzParseScript(f *testing.F) {
	f.Add(string(appendRow(nil, []Attempt{{ID: first, Argv: awkwardText}, {ID: first, Env: []string{"A=1"}, Outputs: []string{"a"}}})))
	f.Fuzz(func(t *testing.T, row string) {
		if jobs, err := ParseScript([]byte("\n" + tableStart + "1; exit\n" + row + "\n")); err == nil {
			again, err := ParseScript(Script(Submit{Jobs: jobs}))
			require.NoError(t, err)
			require.Equal(t, jobs, again)
		}
	})
}

func FuzzQuote(f *testing.F) {
	f.Add(strings.Join(awkwardText, ""))
	f.Fuzz(func(t *testing.T, text string) {
		text = strings.ReplaceAll(text, "\x00", "")
		cmd := exec.Command(bash())
		cmd.Stdin = strings.NewReader("printf '<%s>' " + rundir.Quote(text))
		out, err := cmd.Output()
		require.NoError(t, err)
		require.Equal(t, "<"+text+">", string(out))
	})
}

// BenchmarkNoOp runs as many jobs at a time as -cpu says.
func BenchmarkNoOp(b *testing.B) {
	for _, rows := range []int{1, 1000} {
		b.Run(fmt.Sprint("rows=", rows), func(b *testing.B) {
			dir := rundir.Dir(b.TempDir())
			var env []string
			for i := range 60 {
				env = append(env, fmt.Sprintf("VARIABLE_%d=%060d", i, i))
			}
			hash, content := rundir.EncodeEnv(env)
			for _, path := range []string{dir.Envs(), dir.Inbox(), dir.Jobs(), dir.Shard(0)} {
				require.NoError(b, os.MkdirAll(path, 0o700))
			}
			require.NoError(b, os.WriteFile(dir.Format(), []byte("gridexec 1\n"+runID+"\n"), 0o600))
			require.NoError(b, os.WriteFile(dir.Env(hash), content, 0o600))
			scripts := make(chan string, b.N)
			jobs := slices.Repeat([][]Attempt{{{ID: first, Script: strings.Repeat("x", 200)}}}, rows)
			for i := range b.N {
				jobs[rows-1] = []Attempt{{ID: rundir.AttemptID{Task: 1, Number: i + 1}, Argv: []string{"true"}, Dir: "/", EnvHash: hash}}
				path := dir.Script(fmt.Sprint(i))
				require.NoError(b, os.WriteFile(path, fmt.Appendf(nil, "grid_index=%d\n%s", rows-1, Script(Submit{Dir: dir, RunID: runID, Jobs: jobs})), 0o600))
				scripts <- path
			}
			var cpu atomic.Int64
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					cmd := exec.Command(bash(), <-scripts)
					cmd.Env = []string{"PATH=/usr/bin:/bin"}
					assert.NoError(b, cmd.Run())
					cpu.Add(int64(cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()))
				}
			})
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "tasks/s")
			b.ReportMetric(float64(cpu.Load())/1e6/float64(b.N), "cpu-ms/task")
		})
	}
}
