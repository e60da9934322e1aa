package doctor

import (
	"strings"

	"github.com/moby/sys/mountinfo"
)

func mountOptions(m *mountinfo.Info) string {
	// Both lists begin with rw or ro.
	_, own, _ := strings.Cut(m.VFSOptions, ",")
	return strings.TrimSuffix(m.Options+","+own, ",")
}
