//go:build !linux

package fsync

import "os"

func dropCache(*os.File) {}

func syncPath(path string) error { return syncByOpening(path) }

func syncFile(file *os.File) (uint32, error) { return cachedMode(file) }
