package pbs

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/lazy"
)

// record is what qstat -f prints of one job, array or element.
type record struct {
	id         jobID
	attributes map[string]string
}

// parseRecords reads the text of qstat -f. Its JSON is not used: any job's environment can make that invalid.
func parseRecords(text string) ([]record, error) {
	var records []record
	// A long value is broken anywhere, and some hold raw newlines, which leave stray lines.
	between := true
	for line := range strings.Lines(unwrap(text)) {
		line = strings.TrimSuffix(line, "\n")
		if rest, header := strings.CutPrefix(line, "Job Id: "); header && (between || records == nil) {
			id, ok := parseID(strings.TrimSpace(rest))
			if !ok {
				return nil, fmt.Errorf("cannot understand the line %.200q", line)
			}
			records = append(records, record{id, map[string]string{}})
		} else if rest, indented := strings.CutPrefix(line, "    "); indented && records != nil {
			name, value, _ := strings.Cut(rest, " = ")
			if attributes := records[len(records)-1].attributes; attributes[name] == "" {
				attributes[name] = value
			}
		}
		between = line == ""
	}
	switch {
	case text == "":
	case records == nil:
		return nil, fmt.Errorf("there is no job in its output %.200q", text)
	case !strings.HasSuffix(text, "\n\n"):
		return nil, backend.CutOff(text)
	}
	return records, nil
}

func unwrap(text string) string { return strings.ReplaceAll(text, "\n\t", "") }

// wholeRecords returns the record of each job and array, by number, or else that of its first element.
func wholeRecords(records []record) map[string]record {
	wholes := map[string]record{}
	for _, r := range records {
		if _, seen := wholes[r.id.number]; !seen || r.id.index == noIndex {
			wholes[r.id.number] = r
		}
	}
	return wholes
}

func checkComplete(records []record) error {
	for _, r := range records {
		if r.name() == "" || r.state() == "" {
			return fmt.Errorf("job %s has no name or no state among %.200q", r.id, fmt.Sprint(r.attributes))
		}
	}
	return nil
}

func (r record) name() string    { return r.attributes["Job_Name"] }
func (r record) state() string   { return r.attributes["job_state"] }
func (r record) comment() string { return r.attributes["comment"] }

func (r record) duration(name string) time.Duration { return parseDuration(r.attributes[name]) }

// parseDuration reads [[h:]m:]s. Like parseSize, it is 0 for what is absent or odd, since no verdict needs it.
func parseDuration(text string) time.Duration {
	var seconds float64
	for part := range strings.SplitSeq(text, ":") {
		n, err := strconv.ParseFloat(part, 64)
		if seconds = seconds*60 + n; err != nil || !(n >= 0 && seconds < math.MaxInt32) {
			return 0
		}
	}
	return time.Duration(seconds * float64(time.Second))
}

var sizePattern = lazy.Regexp(`^(\d+)([kmgtp]?)([bw]?)$`)

func (r record) size(name string) int64 { return parseSize(r.attributes[name]) }

// parseSize reads a plain number, or a size in bytes.
func parseSize(text string) int64 {
	m := sizePattern().FindStringSubmatch(strings.ToLower(text))
	if m == nil {
		return 0
	}
	shift := 10 * strings.Index(" kmgtp", m[2])
	if m[3] == "w" {
		shift += 3
	}
	n, err := strconv.ParseInt(m[1], 10, 64)
	if err != nil || n > math.MaxInt64>>shift {
		return 0
	}
	return n << shift
}
