//go:build !linux

package doctor

import "github.com/moby/sys/mountinfo"

func mountOptions(*mountinfo.Info) string { return "not shown on this system" }
