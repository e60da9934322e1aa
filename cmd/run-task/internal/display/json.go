package display

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"unicode/utf16"

	"github.com/gridexec/gridexec/executor"
)

// JSON writes a task's state as one object on one line.
func JSON(w io.Writer, s executor.Status) error {
	return writeObject(w, struct {
		Name     string         `json:"name"`
		State    executor.State `json:"state"`
		Cause    *string        `json:"cause"`
		ExitCode *int           `json:"exit_code"`
		Evidence *string        `json:"evidence"`
		Attempts int            `json:"attempts"`
		JobID    *string        `json:"job_id"`
		Dir      *string        `json:"dir"`
		Detail   string         `json:"detail"`
		Warnings []string       `json:"warnings"`
		Command  string         `json:"command"`
	}{
		s.Name, s.State, orNull(string(s.Cause)), s.ExitCode, orNull(string(s.Evidence)), s.Attempts,
		orNull(s.JobID), orNull(s.Dir), s.Detail, append([]string{}, s.Warnings...), s.Command,
	})
}

func orNull(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// writeObject also escapes the control characters that JSON allows as they are.
func writeObject(w io.Writer, object any) error {
	var plain bytes.Buffer
	enc := json.NewEncoder(&plain)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(object); err != nil {
		return err
	}
	line := bytes.NewBuffer(make([]byte, 0, plain.Len()))
	for _, r := range plain.String() {
		if r == '\n' || strconv.IsGraphic(r) {
			line.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(line, `\u%04x`, unit)
		}
	}
	_, err := line.WriteTo(w)
	return err
}
