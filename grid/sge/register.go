package sge

import "github.com/gridexec/gridexec/internal/backends"

func init() {
	backends.Register(backends.Backend{
		Name: schedulerName, Title: "Grid Engine", Rank: 40, New: New, After: after, SuspendsOnlyGroup: true, LimitsAddressSpace: true,
		Variables: variables, Questions: questions, History: historyQuestion,
	})
}

const schedulerName = "sge"

var variables = backends.Variables{
	Inside: []string{"JOB_ID", "SGE_JOB_SPOOL_DIR"},
	PerJob: []string{
		"SGE_*", "JOB_ID", "JOB_NAME", "JOB_SCRIPT", "NHOSTS", "NQUEUES", "NSLOTS", "PE", "PE_HOSTFILE",
		"QUEUE", "REQUEST", "REQNAME", "RESTARTED", "ENVIRONMENT", "HOSTNAME", "TMP",
	},
	Settings: []string{"SGE_ROOT", "SGE_CELL", "SGE_CLUSTER_NAME", "SGE_QMASTER_PORT", "SGE_EXECD_PORT", "SGE_ARCH"},
	CPUs:     "NSLOTS",
}

func after(_, number string) []string { return []string{"-hold_jid", number} }

func questions(user string) []backends.Question {
	return []backends.Question{
		{Label: "version", Argv: []string{"qstat", "-help"}, Keep: `^(\S*GE\S*|[OG]CS) \d`},
		{Label: "settings", Argv: []string{"qconf", "-sconf"}, Keep: `^(max_aj_\w+|max_u_jobs|max_jobs|shell_start_mode) `},
		{Label: "queues", Argv: []string{"qstat", "-g", "c"}},
		{Label: "your limits", Argv: []string{"qquota", "-u", user}, Optional: true},
	}
}

func historyQuestion(user string) backends.History {
	return backends.History{
		Argv:    []string{"qacct", "-o", user, "-d", "1"},
		Off:     backends.Question{Argv: []string{"qconf", "-sconf"}, Keep: `\baccounting=(?i:false|0)\b`},
		Forgets: "a cell has none until its first job has ended, or if reporting_params turns accounting off; while there is none:",
	}
}
