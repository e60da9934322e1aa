package e2e

import "regexp"

// WaitNotice matches a line that run-task prints only once it has been waiting for some seconds, so that a test
// which compares all the output does not depend on the machine's speed. It suits grep -E too.
const WaitNotice = `^run-task: (still opening the run|the task is [a-z]+:|waiting for the run's owner) `

var waitNotices = regexp.MustCompile("(?m)" + WaitNotice + `.*\n?`)

// WithoutWaitNotices leaves out the lines that WaitNotice matches.
func WithoutWaitNotices(output string) string { return waitNotices.ReplaceAllString(output, "") }
