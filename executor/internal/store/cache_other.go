//go:build !linux

package store

import "os"

func dropCache(*os.File, int64) {}
