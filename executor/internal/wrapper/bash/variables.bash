# The variables that the scheduler sets for a job.
#
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # The parts of the script share their variables.

# Remembers those that match these patterns, to put them back over the environment file.
gx_keep_job_variables() {
	local gx_pattern gx_prefix gx_name gx_names gx_all
	for gx_pattern; do
		gx_prefix=${gx_pattern%%[!A-Za-z0-9_]*}
		if [[ $gx_prefix == "$gx_pattern" ]]; then
			gx_names=(${!gx_pattern+"$gx_pattern"})
		elif [[ $gx_prefix ]]; then
			eval 'gx_names=("${!'"$gx_prefix"'@}")'
		else
			# shellcheck disable=SC2016 # It is for eval to expand.
			printf -v gx_all ' "${!%s@}"' {A..Z} {a..z} _
			eval "gx_names=($gx_all)"
		fi
		for gx_name in "${gx_names[@]}"; do
			# shellcheck disable=SC2053 # It is a pattern.
			[[ $gx_name == $gx_pattern && $gx_name != gx_* ]] && gx_job_variables+=("$gx_name=${!gx_name}")
		done
	done
}

# Shows each task its share of the job. An entry of the form NAME?=VALUE holds only if the job has that variable,
# and NAME?OTHER=VALUE only if the job has the same number in both, and VALUE is lower.
gx_add_slot_variables() {
	local gx_entry gx_name gx_other
	for gx_entry in "${gx_slot_variables[@]}"; do
		gx_name=${gx_entry%%[?=]*}
		if [[ $gx_entry == "$gx_name?"* ]]; then
			gx_other=${gx_entry%%=*}
			gx_other=${gx_other#*\?}
			[[ ${!gx_name} ]] || continue
			[[ -z $gx_other || (${!gx_name} == "${!gx_other}" && ${!gx_name} =~ ^[1-9][0-9]*$ && ${!gx_name} -gt ${gx_entry#*=}) ]] || continue
		fi
		gx_job_variables+=("$gx_name=${gx_entry#*=}")
	done
}
