package slurm

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/gridexec/gridexec/grid"
	"github.com/gridexec/gridexec/grid/internal/backend"
	"github.com/gridexec/gridexec/internal/command"
	"github.com/gridexec/gridexec/internal/lazy"
)

// reply is what sbatch's output means.
type reply struct {
	grid.Receipt
	limit limit
}

// limit is a kind of refusal that needs more than a receipt.
type limit int

const (
	noLimit limit = iota
	arraySizeLimit
	unnamedLimit
)

// clusterUnreachable is said both when the database is down and when there is none.
const clusterUnreachable = "can't be reached now"

var (
	// Sites print notices around the ID, and some of their fronts for sbatch drop --parsable.
	idLine = lazy.Regexp(`(?m)^(?:Submitted batch job )?([1-9]\d*)(?:(?:;| on cluster )(\S+))?[ \r]*\n`)

	// givingUp is sbatch's last line, and linkError an earlier one about its link to the controller.
	givingUp  = lazy.Regexp(`Batch job submission failed: |cli_filter plugin terminated`)
	linkError = lazy.Regexp(`error: (slurm_(receive|recv|send|msg)|auth_g)_\w+: |Munge`)

	// lostReply is a failure after the request may have been sent.
	lostReply = backend.AnyOf(`(?i:timed out)`, `Zero Bytes`, `(send|receive|shutdown) failure`, `Connection reset`, `Broken pipe`,
		`Unexpected message`, `Insane message`, `Header lengths`, `(?i:authentication)`, `(?i:protocol version)`)

	notNow = backend.AnyOf(`connect failure`, `standby mode`, `Could not establish a configuration source`,
		clusterUnreachable, `[Pp]roblem talking to the database`,
		`Required partition not available`, `Requested nodes are busy`, `submissions disabled`, `presently disabled`,
		`Rate limit exceeded`, `I/O error writing script`, `Unable to process configuration file`, `ports are in use`)

	// queueFull is the controller's MaxJobCount.
	queueFull = backend.AnyOf(`failed: Resource temporarily unavailable`, `Unable to create job record`, `MaxJobCount limit reached`)
	willRetry = backend.AnyOf(`(unable to accept job|job queue full), sleeping and retrying`)

	policyRefusal = lazy.Regexp(`Job violates accounting/QOS policy`)
	limitName     = lazy.Regexp(`\b(Assoc|QOS|Max)[A-Z][A-Za-z]+`)
	submitLimit   = lazy.Regexp(`(Max|Grp)Submit`)

	// badUsage is sbatch's own refusal, before it sends anything.
	badUsage = backend.AnyOf(`unrecognized option`, `invalid option`, `is ambiguous`, `requires an argument`, `doesn't allow an argument`,
		`mutually exclusive`, `Invalid (numeric value|--\S+)`, `Batch script (contains|is empty)`, `Unable to open file`,
		`cli_filter plugin terminated`, `No cluster '.*' known`, `(?i:accounting storage is disabled|not running a supported accounting)`)

	// ownRefusal is also sbatch's own, in words that a fault of this machine can have too.
	ownRefusal = backend.AnyOf(`^sbatch: fatal: `, `Plugin stack post-option processing failed`, `only permitted by root`,
		`sbatch: error: (unrecognized --|invalid (--|number of)|Priority must be|Cannot specify both|Too few processes|Incompatible begin)`,
		`sbatch: error: --\S+ .*(is not valid|is incompatible|can not be bigger|is only used with)`)

	rejection = backend.AnyOf(`error: (Batch job submission failed: )?Invalid `, `(?i:specification invalid)`, `Access/permission denied`,
		`failed: (Requested|Required|More processors|Memory required|Pathname|No partition|No eligible|Access denied|User's group)`,
		`failed: (Job dependency|Job size|Job can not|Job --batch|Time limit|Duplicate|Burst Buffer|Multiple|Cannot request|Container)`,
		// A site's filter explains itself, and leaves the controller nothing to add.
		`error: .*\n(.*\n)*.*failed: Unspecified error`,
		`error: .*\b(?i:not (allowed|permitted|supported)|must (specify|request)|rejected)\b`)
)

func parseReply(result command.Result, err error, count int) reply {
	ids := idLine().FindAllStringSubmatch(result.Stdout, -1)
	r := reply{Receipt: grid.Receipt{Message: result.Complaint()}}
	if len(ids) == 1 {
		r.Cluster = ids[0][2]
	}
	switch {
	case err != nil:
		unfinished := result.Unfinished(err)
		r.Outcome, r.Message = unfinished.Outcome, unfinished.Message
	case result.Code == 0 && len(ids) == 1:
		r.Outcome, r.Message, r.IDs = grid.Accepted, "", elementIDs(ids[0][1], count)
	case len(ids) == 0 && givingUp().MatchString(result.Stdout+result.Stderr) && (result.Code == 0 || result.Stderr == ""):
		// A site's front has lost sbatch's exit code, or has mixed its streams.
		result = command.Result{Code: cmp.Or(result.Code, 1), Stderr: result.Stderr + result.Stdout}
		r.Message = result.Complaint()
		r.classify(result, count)
	case result.Code == 0:
		r.Message = strings.TrimSuffix(fmt.Sprintf("sbatch printed %.200q in place of one job ID; %s", result.Stdout, r.Message), "; ")
	default:
		r.Message = cmp.Or(r.Message, fmt.Sprintf("sbatch exited %d and printed %.200q", result.Code, result.Stdout))
		if len(ids) == 0 {
			r.classify(result, count)
		}
	}
	return r
}

// classify leaves uncertain whatever it does not recognise.
func (r *reply) classify(result command.Result, count int) {
	stderr := result.Stderr
	complained := backend.Complained(result.Code, stderr+result.Stdout)
	smaller := func(l limit) { r.Outcome, r.MaxCount, r.limit = grid.RefusedForNow, count/2, l }
	policy := policyRefusal().MatchString(stderr)
	own := withoutNotices(stderr)
	switch {
	case lostReply().MatchString(own):
	case policy && submitLimit().MatchString(stderr), queueFull().MatchString(stderr):
		smaller(noLimit)
	case policy && !limitName().MatchString(stderr):
		smaller(unnamedLimit)
	case count > 1 && strings.Contains(stderr, "Invalid job array specification"):
		smaller(arraySizeLimit)
	case policy, badUsage().MatchString(stderr):
		backend.Refuse(&r.Receipt)
	case notNow().MatchString(own), notNow().MatchString(stderr) && !rejection().MatchString(own):
		r.Outcome = grid.RefusedForNow
	case rejection().MatchString(stderr), complained && ownRefusal().MatchString(stderr):
		backend.Refuse(&r.Receipt)
	default:
		r.Complained = complained
	}
}

// withoutNotices keeps only Slurm's own lines if they say how the submit ended. A site's filter
// may print any words beside them, such as a reminder of two-factor authentication.
func withoutNotices(stderr string) (own string) {
	if !givingUp().MatchString(stderr) {
		return stderr
	}
	for line := range strings.Lines(stderr) {
		if givingUp().MatchString(line) || linkError().MatchString(line) {
			own += line
		}
	}
	return own
}

func elementIDs(base string, count int) []string {
	if count == 1 {
		return []string{base}
	}
	ids := make([]string, count)
	for i := range ids {
		ids[i] = elementID(base, i)
	}
	return ids
}
