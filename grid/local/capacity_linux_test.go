package local

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestCapacityIsTheTightestCgroupLimit(t *testing.T) {
	for name, c := range map[string]struct {
		groups string
		files  map[string]string
		cpus   int
		memory int64
	}{
		"none": {"0::/a\n", map[string]string{"a/cpu.max": "max 100000", "a/memory.max": "max"}, 8, 1000},
		"v2, in ancestors": {"0::/a/b\n", map[string]string{
			"a/cpu.max": "150000 100000", "a/b/memory.max": "700", "memory.max": "500\n",
		}, 2, 500},
		"v1": {"4:memory:/m\n1:cpu,cpuacct:/c\n", map[string]string{
			"cpu,cpuacct/c/cpu.cfs_quota_us": "300", "cpu,cpuacct/c/cpu.cfs_period_us": "100",
			"cpu,cpuacct/cpu.cfs_quota_us": "-1", "cpu,cpuacct/cpu.cfs_period_us": "100",
			"memory/m/memory.limit_in_bytes": "600", "memory/memory.limit_in_bytes": "9223372036854771712",
		}, 3, 600},
	} {
		root := fstest.MapFS{"proc/self/cgroup": {Data: []byte(c.groups)}}
		for path, text := range c.files {
			root["sys/fs/cgroup/"+path] = &fstest.MapFile{Data: []byte(text)}
		}
		cpus, memory := withinCgroups(root, 8, 1000)
		assert.Equal(t, c.cpus, cpus, name)
		assert.Equal(t, c.memory, memory, name)
	}
}
