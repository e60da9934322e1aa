package install_test

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gridexec/gridexec/internal/testkit/lab"
)

func TestAnArchiveInstalls(t *testing.T) {
	m := newMachine(t)
	// Without -trimpath, the build cache has every package already.
	commit := m.sh(lab.Root(), `git rev-parse HEAD; GOFLAGS=-trimpath=false scripts/release "$@" >&2`, m.home, runtime.GOOS+"/"+runtime.GOARCH)
	m.sh(m.home, `sha256sum --check --ignore-missing SHA256SUMS
		mkdir -p .local; tar -xzf gridexec-*.tar.gz -C .local --strip-components=1`)

	share := filepath.Join(m.home, ".local", "share")
	for path, want := range map[string]string{
		"man/man1/run-task.1":                     ".TH RUN-TASK 1",
		"bash-completion/completions/run-task":    "# bash completion",
		"zsh/site-functions/_run-task":            "#compdef run-task",
		"fish/vendor_completions.d/run-task.fish": "# fish completion",
		"doc/gridexec/LICENSE":                    "Apache License",
		"doc/gridexec/THIRD-PARTY-LICENSES":       "github.com/hashicorp/go-plugin: LICENSE",
	} {
		content, err := os.ReadFile(filepath.Join(share, path))
		require.NoError(t, err)
		assert.Contains(t, string(content), want, path)
	}
	m.checkInstalled(filepath.Join(m.home, ".local", "bin"), commit)
}

func TestAnUnknownPlatformBuildsNothing(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "dist")
	out, err := exec.Command(filepath.Join(lab.Root(), "scripts", "release"), dir, "linux/amd64", "windows/amd64").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(out), "no platform 'windows/amd64'; use one of: linux/amd64")
	assert.NoDirExists(t, dir)
}

func TestGoInstallsFromAGitURL(t *testing.T) {
	m := newMachine(t)
	source, commit := m.publish()
	m.sh(m.home, `CGO_ENABLED=0 go install "$1/cmd/...@latest"`, module)
	require.NoError(t, os.RemoveAll(source))
	m.checkInstalled(filepath.Join(m.home, "go", "bin"), commit[:12])
}

// checkInstalled requires static programs that name their commit and run a batch on Slurm for an ordinary user.
func (m *machine) checkInstalled(bin, commit string) {
	for _, program := range []string{"run-task", "gridexec-plugin"} {
		assert.Regexp(m.t, "^"+program+" .*, commit "+commit+",", m.sh("/", `"$1" --version`, filepath.Join(bin, program)))
		if runtime.GOOS == "linux" {
			file, err := elf.Open(filepath.Join(bin, program))
			require.NoError(m.t, err)
			libraries, err := file.ImportedLibraries()
			require.NoError(m.t, err)
			assert.Empty(m.t, libraries, program)
			file.Close()
		}
	}
	m.t.Run("and runs a batch on Slurm without root", func(t *testing.T) {
		cluster := lab.Slurm(t, lab.SlurmOptions{Nodes: 1})
		user := &machine{t: t, env: cluster.Env()}
		out := user.sh(m.home, `install -d -o nobody work; cd work
			for n in 1 2 3; do echo "echo $n \$(id -un) \${SLURM_JOB_ID:+in a job} >$n.out"; done >tasks.txt
			setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups \
				env -i HOME="$PWD" PATH="$1:$(dirname "$(command -v sbatch)"):/usr/bin:/bin" SLURM_CONF="$SLURM_CONF" run-task batch --scheduler slurm tasks.txt >&2
			cat ?.out`, bin)
		assert.Equal(t, "1 nobody in a job\n2 nobody in a job\n3 nobody in a job", out)
	})
}
