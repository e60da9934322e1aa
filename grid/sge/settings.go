package sge

import (
	"context"
	"strings"
	"time"
)

// keepAnswers is how long qmaster's word on the site's settings is believed. They seldom change.
const keepAnswers = 5 * time.Minute

// object is what qconf prints of a queue or a parallel environment, by attribute.
type object map[string]string

type shown struct {
	objects []object
	asked   time.Time
}

// show asks qconf for objects, and remembers the answer. A site may hide them, so only a failed link is an error.
func (s *scheduler) show(ctx context.Context, option, name string) ([]object, error) {
	key := option + " " + name
	s.mu.Lock()
	known := s.shown[key]
	s.mu.Unlock()
	if time.Since(known.asked) < keepAnswers {
		return known.objects, nil
	}
	result, err := s.query(ctx, "qconf", option, name)
	if mayPass(ctx, err) {
		return nil, err
	}
	known = shown{parseObjects(result.Stdout), time.Now()}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.shown[key] = known
	return known.objects, nil
}

func parseObjects(text string) (objects []object) {
	for line := range strings.Lines(strings.ReplaceAll(text, "\\\n", "")) {
		name, value, _ := strings.Cut(line, " ")
		if name == "qname" || name == "pe_name" {
			objects = append(objects, object{})
		}
		if len(objects) > 0 {
			objects[len(objects)-1][name] = strings.TrimSpace(value)
		}
	}
	return objects
}

// addSettings gives a record what it needs of the site's settings: the limits of its queue
// if a signal ended the job, and whether the parts of a parallel job have records.
func (s *scheduler) addSettings(ctx context.Context, r record) error {
	if r["granted_pe"] != "" && r.mayBePart() {
		environments, err := s.show(ctx, "-sp", r["granted_pe"])
		if err != nil {
			return err
		}
		// Parts can be started only under control_slaves, and accounting_summary adds them to the job's record.
		if len(environments) == 1 && (environments[0]["control_slaves"] == "FALSE" || environments[0]["accounting_summary"] == "TRUE") {
			r["pe_taskid"] = "NONE"
		}
	}
	if r["qname"] == "" || !r.mayHaveMetLimit() {
		return nil
	}
	instances, err := s.show(ctx, "-sq", r["qname"]+"@*") // a host may have limits of its own
	for _, q := range instances {
		if strings.EqualFold(q["hostname"], r["hostname"]) {
			for _, limit := range []string{"h_rt", "s_rt", "h_vmem", "h_rss"} {
				r[ofQueue+limit] = q[limit]
			}
		}
	}
	return err
}
