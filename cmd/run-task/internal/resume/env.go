package resume

import (
	"os"
	"slices"
	"strings"
)

// ofTheLogin are the variables that describe a terminal, or name credentials that end with a login.
var ofTheLogin = []string{
	"TERM", "COLORTERM", "NO_COLOR", "COLUMNS", "LINES", "DISPLAY",
	"SSH_AUTH_SOCK", "KRB5CCNAME", "XDG_RUNTIME_DIR", "SLURM_JWT",
}

// Adopt makes a saved environment this process's, for tasks and for the scheduler's commands alike.
// What belongs to the present login stays.
func Adopt(saved []string) {
	env := slices.Clone(saved)
	for _, name := range ofTheLogin {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	os.Clearenv()
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value) // fails only for what no task could be given either
	}
}
