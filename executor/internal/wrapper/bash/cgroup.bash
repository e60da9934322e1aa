# What the job's cgroup says about memory. Its counters only grow in the life of a job.
#
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # The parts of the script share their variables.

# Finds the cgroup that holds this job alone, if there is one.
gx_find_cgroup() {
	local gx_controllers gx_path
	[[ $gx_job_cgroup && -r $gx_cgroup_list ]] || return 0
	# shellcheck disable=SC2053 # It is a pattern.
	while IFS=: read -r _ gx_controllers gx_path; do
		if [[ $gx_path != $gx_job_cgroup ]]; then
			continue
		elif [[ ,$gx_controllers, == *,memory,* ]]; then
			gx_path=$gx_cgroup_root/$gx_controllers$gx_path
			gx_oom_file=$gx_path/memory.oom_control gx_peak_file=$gx_path/memory.max_usage_in_bytes
			return
		elif [[ -z $gx_controllers ]]; then
			# A leaf may have no memory controller of its own.
			while [[ ! -e $gx_cgroup_root$gx_path/memory.events && $gx_path == /?* && ${gx_path%/*} == $gx_job_cgroup ]]; do
				gx_path=${gx_path%/*}
			done
			gx_oom_file=$gx_cgroup_root$gx_path/memory.events gx_peak_file=$gx_cgroup_root$gx_path/memory.peak
		fi
	done <"$gx_cgroup_list"
}

# What cannot be read is 0. The peak is of no use with several lanes.
gx_measure_memory() {
	local gx_key gx_value
	gx_ooms=0 gx_peak=0
	while read -r gx_key gx_value; do
		[[ $gx_key == oom_kill ]] && gx_ooms=$gx_value
	done <"$gx_oom_file"
	((gx_lanes > 1)) || read -r gx_peak <"$gx_peak_file"
} 2>/dev/null

# The counters are the whole job's, so in a pack they count only against a task that was killed.
gx_judge_memory() {
	local gx_ooms_before=$gx_ooms gx_peak_before=$gx_peak
	if ((gx_lanes > 1)); then
		[[ $gx_code == 137 && -z $gx_overdue$gx_killed$gx_cancelled ]] || return 0
	fi
	gx_measure_memory
	((gx_ooms > gx_ooms_before)) && gx_oom=oom_kill
	[[ $gx_oom || -z $gx_packed ]] && ((gx_peak > gx_peak_before)) && gx_facts+=("peak_memory=$gx_peak")
}
