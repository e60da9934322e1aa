# Handing a pack to the worker, which is in internal/worker, and what the worker calls on bash for.
#
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # The parts of the script share their variables.

# Ends the job. This shell stays, since a back end may know the job by its command line.
gx_run_worker() {
	gx_dir=$gx_run/tasks/${gx_fields[1]%% *} gx_env_hash=$gx_worker_env gx_pwd=/
	gx_look && { [[ -z $gx_unseen ]] || gx_await_files; } || exit 125
	# The worker and its guard reserve over 2 GB of address space, which would be taken from the tasks' limit.
	[[ -z $gx_limits_address_space || $(ulimit -v) == unlimited ]] || gx_do_without_worker "the job's limit on virtual memory"
	[[ $gx_worker == /* ]] || gx_worker=$gx_run/$gx_worker
	[[ -e $gx_worker ]] || gx_refresh "$gx_worker" list
	gx_command=("$gx_worker" "-run=$gx_run" "-index=$((10#$grid_index))" "-job=$gx_job" "-host=$gx_host" "-parent=$$" "-bash=$BASH")
	gx_command+=(${gx_cpus_variable:+"-cpus=${!gx_cpus_variable}"} ${gx_only_link:+-only-link} ${GRIDEXEC_ENV_PASSED:+-env-passed})
	gx_command+=(${gx_setup_source:+"-setup-prefix=$gx_setup_prefix" "-setup-exec=$gx_setup_exec"})
	gx_command+=(${gx_oom_file:+"-oom-file=$gx_oom_file" "-peak-file=$gx_peak_file" "-steps-job=$gx_slurm_job"} ${gx_other_nodes:+-other-nodes})
	((${#gx_steps_clock[@]} == 0)) ||
		gx_command+=("-steps-cgroup=${gx_steps_clock[0]}" "-steps-file=${gx_steps_clock[1]}" "-steps-key=${gx_steps_clock[2]}" "-steps-ticks=$gx_steps_ticks_per_ms")
	((${#gx_shared_special[@]} == 0)) || gx_add_env -- "${gx_shared_special[@]}"
	[[ -z $gx_signal ]] || exit 125
	set -m
	(gx_exec_command) <"${BASH_SOURCE[0]}" 7>&2 2>/dev/null &
	set +m
	gx_lane_pids=($!)
	[[ -z $gx_signal ]] || gx_signal_lanes "$gx_signal"
	gx_wait_for "${gx_lane_pids[0]}"
	# Another architecture, a noexec mount and a tight limit on memory all end here, as do the signals of a program that cannot run.
	case $gx_code in
	0 | 125) ;;
	? | ?? | 12[678] | 132 | 135 | 139) gx_do_without_worker "status $gx_code" ;;
	esac
	exit "$gx_code"
}

# Ends the job, and tells the owner to send packs that bash runs.
gx_do_without_worker() {
	gx_log "$gx_worker cannot run on $gx_host ($1)"
	: >"$gx_run/inbox/no-worker"
	exit 125
}

# Prints a word if it killed any leftover, and the number of each output that one was writing.
gx_settle_for_worker() {
	gx_started=0
	eval "$gx_leftovers_source"
	gx_settle_leftovers
	echo "$gx_leftover" "${!gx_cut[@]}"
}

# Prints what is wrong, if the inputs do not appear.
gx_await_inputs_for_worker() {
	gx_await_inputs || echo -nE "$gx_why"
}

# The worker's helper has no guard to hear from.
gx_hear_guard() { :; }

gx_listen() {
	gx_sleep "$1"
	gx_clock
}
