package pbs

import (
	"cmp"
	"strings"

	"github.com/gridexec/gridexec/internal/lazy"
)

// demand is how much one job asks for of each resource, as parseAmount gives it.
type demand map[string]int64

var resourceOption = lazy.Regexp(`(?:^| )-l ?(\S+)`)

// parseDemand reads the -l options among the arguments of qsub. A later one replaces an earlier one.
func parseDemand(arguments string) demand {
	asked, chunks := demand{}, ""
	for _, m := range resourceOption().FindAllStringSubmatch(arguments, -1) {
		for _, item := range listItem().FindAllString(m[1], -1) {
			if name, amount, _ := strings.Cut(item, "="); name == "select" {
				chunks = amount
			} else {
				asked[name] = parseAmount(amount)
			}
		}
	}
	if chunks != "" {
		asked.addChunks(chunks)
	}
	return asked
}

// addChunks adds up a value of select, such as "2:ncpus=4+ncpus=1".
func (d demand) addChunks(spec string) {
	for chunk := range strings.SplitSeq(spec, "+") {
		items := strings.Split(chunk, ":")
		count := cmp.Or(parseSize(items[0]), 1)
		d["nodect"] += count
		for _, item := range items {
			if name, amount, found := strings.Cut(item, "="); found {
				d[name] += count * parseSize(amount)
			}
		}
	}
}

// parseAmount reads a number, a size in bytes or a time in seconds. It is 0 for anything else.
func parseAmount(text string) int64 {
	return cmp.Or(parseSize(text), int64(parseDuration(text).Seconds()))
}

// demand has the amounts that the server holds, since a hook may have changed them.
// It leaves out those that are only defaults, since the next queue has its own.
func (r record) demand() demand {
	asked := parseDemand(r.attributes["Submit_arguments"])
	for name := range asked {
		asked[name] = parseAmount(r.attributes["Resource_List."+name])
	}
	return asked
}
