package slurm

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gridexec/gridexec/internal/defaults"
	"github.com/gridexec/gridexec/internal/lazy"
)

var (
	hostList    = lazy.Regexp(`^(?:[\w.,-]|\[\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*\])+$`)
	hostPattern = lazy.Regexp(`(?:[^,\[]|\[[^\]]*\])+`)
	firstInside = lazy.Regexp(`\[(\d+)[^\]]*\]`)
)

// firstHost is the first name in a host list.
func firstHost(list string) string {
	if strings.Contains(list, "[") {
		list = firstInside.ReplaceAllString(list, "$1")
	}
	host, _, _ := strings.Cut(list, ",")
	return host
}

// expandHosts reads a list such as "n[1-3,7],r[1-2]g[08-10]". It returns nothing for any other text.
func expandHosts(list string) []string {
	if !hostList.MatchString(list) {
		return nil
	}
	var hosts []string
	for _, pattern := range hostPattern.FindAllString(list, -1) {
		var ok bool
		if hosts, ok = appendHosts(hosts, "", pattern); !ok {
			return nil
		}
	}
	return hosts
}

func appendHosts(hosts []string, start, pattern string) (_ []string, ok bool) {
	text, rest, ranged := strings.Cut(pattern, "[")
	if !ranged {
		return append(hosts, start+text), len(hosts) < defaults.MaxHostList
	}
	spans, rest, _ := strings.Cut(rest, "]")
	for span := range strings.SplitSeq(spans, ",") {
		from, _, _ := strings.Cut(span, "-")
		first, _ := strconv.Atoi(from) // hostList allows only digits
		last, _ := strconv.Atoi(span[strings.IndexByte(span, '-')+1:])
		if last < first {
			return nil, false
		}
		for n := first; n <= last; n++ {
			if hosts, ok = appendHosts(hosts, fmt.Sprintf("%s%s%0*d", start, text, len(from), n), rest); !ok {
				return nil, false
			}
		}
	}
	return hosts, true
}
