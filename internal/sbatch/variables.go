package sbatch

import "strings"

// optionOf has sbatch's variables, less their SBATCH_, for those options with a value that scripts commonly have.
var optionOf = map[string]string{
	"ACCOUNT": "account", "ARRAY_INX": "array", "CLUSTERS": "clusters", "CONSTRAINT": "constraint", "CPUS_PER_GPU": "cpus-per-gpu",
	"DISTRIBUTION": "distribution", "ERROR": "error", "EXPORT": "export", "GPUS": "gpus", "GPUS_PER_NODE": "gpus-per-node",
	"GPUS_PER_TASK": "gpus-per-task", "GRES": "gres", "HINT": "hint", "INPUT": "input", "JOB_NAME": "job-name",
	"MEM_PER_CPU": "mem-per-cpu", "MEM_PER_GPU": "mem-per-gpu", "MEM_PER_NODE": "mem", "OPEN_MODE": "open-mode", "OUTPUT": "output",
	"PARTITION": "partition", "QOS": "qos", "RESERVATION": "reservation", "SIGNAL": "signal", "TIMELIMIT": "time", "WCKEY": "wckey",
}

// OfVariable returns the option that an entry of the environment stands for, such as SBATCH_ACCOUNT=bio.
func OfVariable(entry string) (_ Arg, ok bool) {
	name, value, _ := strings.Cut(entry, "=")
	name, ok = strings.CutPrefix(name, "SBATCH_")
	long := optionOf[name]
	if !ok || long == "" || value == "" {
		return Arg{}, false
	}
	return Arg{longOption(long), value, []string{"--" + long + "=" + value}}, true
}
