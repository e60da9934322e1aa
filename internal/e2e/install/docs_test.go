package install_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/jobenv"
	"github.com/gridexec/gridexec/internal/testkit/e2e"
	"github.com/gridexec/gridexec/internal/testkit/lab"
)

func readPage(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

var consoleBlock = regexp.MustCompile("(?ms)^```console\n(.*?)^```$")

// progressLine matches the counts that a batch prints only after some seconds, which the pages leave out.
var progressLine = regexp.MustCompile(`(?m)^run-task: \d+ tasks?: \d+ .*\n?`)

func TestTheWalkThroughPrintsWhatItShows(t *testing.T) { playPage(t, "first-batch.md") }

func TestTheSweepPrintsWhatItShows(t *testing.T) { playPage(t, "sweeps.md") }

func TestThePipelinePrintsWhatItShows(t *testing.T) {
	playPage(t, "pipelines.md", "CHECKOUT="+lab.Root())
}

func TestTheContainerPagePrintsWhatItShows(t *testing.T) {
	env := lab.Apptainer(t)
	playPageIn(t, filepath.Dir(lab.Image(t, env, "tools.sif")), "containers.md", env...)
}

func playPage(t *testing.T, page string, env ...string) { playPageIn(t, t.TempDir(), page, env...) }

// playPageIn runs each "$ " line in turn, which must print the lines below it. "..." stands for any text.
func playPageIn(t *testing.T, dir, page string, env ...string) {
	m := newMachine(t)
	m.env = append(append(m.env, env...), "RUN_TASK_SCHEDULER=local")
	m.env = append(m.env, "PATH="+filepath.Dir(e2e.Binary(t))+":"+cmp.Or(jobenv.Get(env, "PATH"), os.Getenv("PATH")))
	commands := 0
	for _, block := range consoleBlock.FindAllStringSubmatch(readPage(t, lab.Root(), "docs", page), -1) {
		for _, step := range strings.Split("\n"+block[1], "\n$ ")[1:] {
			command, shown, _ := strings.Cut(step, "\n")
			pattern := regexp.MustCompile(`\s*(\\\.){3}\s*`).ReplaceAllString(regexp.QuoteMeta(strings.TrimSpace(shown)), ".*")
			printed := m.sh(dir, `set +x; bash -c "$1" 2>&1 || :`, command)
			printed = progressLine.ReplaceAllString(e2e.WithoutWaitNotices(printed), "")
			assert.Regexp(t, "(?s)^"+pattern+"$", strings.TrimSpace(printed), command)
			commands++
		}
	}
	assert.Greater(t, commands, 2)
}

var (
	link       = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInLinks = regexp.MustCompile(`[^\w -]`)
)

func TestEveryLinkInThePagesLeadsSomewhere(t *testing.T) {
	var pages []string
	for _, pattern := range []string{"*.md", "docs/*.md", "contributing/*.md", "contributing/*/*.md"} {
		found, _ := filepath.Glob(filepath.Join(lab.Root(), pattern))
		require.NotEmpty(t, found, pattern)
		pages = append(pages, found...)
	}
	for _, page := range pages {
		for _, m := range link.FindAllStringSubmatch(readPage(t, page), -1) {
			target := page
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(page), m[1])
			}
			if _, err := os.Stat(target); assert.NoError(t, err, page) && m[2] != "" {
				assert.True(t, hasHeading(readPage(t, target), m[2]), "%s: %s", page, m[0])
			}
		}
	}
}

func hasHeading(page, anchor string) bool {
	for _, m := range heading.FindAllStringSubmatch(page, -1) {
		if strings.ReplaceAll(notInLinks.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}
