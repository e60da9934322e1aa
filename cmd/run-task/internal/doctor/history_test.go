package doctor

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gridexec/gridexec/internal/backends"
	"github.com/gridexec/gridexec/internal/testkit/shim"
)

func TestOldRecordsDoNotHideThatAccountingIsOff(t *testing.T) {
	d := shim.Install(t, t.TempDir(), "qacct", "qconf")
	t.Setenv("PATH", string(d)+":"+os.Getenv("PATH"))
	d.Fault(t, "qacct", "exit 0")
	for settings, want := range map[string]string{
		"echo 'reporting_params   accounting=false reporting=false'; exit 0": "none",
		"echo 'reporting_params   accounting=true reporting=false'; exit 0":  "qacct answers",
		"exit 1": "qacct answers",
	} {
		d.Fault(t, "qconf", settings)
		assert.Equal(t, want, describeHistory(t.Context(), backends.Named("sge"))[0], settings)
	}
}
