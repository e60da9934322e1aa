package version

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestEachKindOfBuildNamesItsCommit(t *testing.T) {
	built := func(version string, settings ...debug.BuildSetting) *debug.BuildInfo {
		return &debug.BuildInfo{Main: debug.Module{Version: version}, Settings: settings}
	}
	assert.Equal(t, "v1.2.0, commit abc", describe("v1.2.0", "abc", built("(devel)")))
	assert.Equal(t, "v1.2.0+dirty, commit def", describe("", "", built("v1.2.0+dirty", debug.BuildSetting{Key: "vcs.revision", Value: "def"})))
	for _, pseudo := range []string{"v0.0.0-20260102030405-0123456789ab", "v1.2.1-0.20260102030405-0123456789ab"} {
		assert.Equal(t, pseudo+", commit 0123456789ab", describe("", "", built(pseudo)))
	}
	assert.Equal(t, "v1.2.0, the commit of that tag", describe("", "", built("v1.2.0")))
	assert.Contains(t, describe("", "", built("(devel)")), "commit unknown")
	assert.Contains(t, describe("", "", built("")), "commit unknown")
}
