# Grid Engine suspends only the job's own process group, and commands have groups of their own.
# So a process outside it looks once a second, and stops and continues the rest of the session.
#
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # The parts of the script share their variables.

gx_start_relay() {
	set -m
	gx_relay_suspension </dev/null &>/dev/null &
	set +m
	builtin disown "$!"
}

# It ends within a second of the job's shell, and leaves nothing stopped.
gx_relay_suspension() {
	local gx_comm gx_stat gx_job_group gx_stopped=() gx_pause=1
	# A read of a pipe that stays empty is a pause that costs no fork.
	exec 3<> <(:)
	while read -r -t "$gx_pause" -u 3 _ || (($? > 128)); do
		eval "$gx_leftovers_source"
		gx_leftovers_source=
		gx_wd_read_stat "$$" || break
		# A session that the job's group does not lead may hold other work.
		[[ ${gx_stat[2]} == "${gx_stat[3]}" ]] || break
		gx_job_group=${gx_stat[2]}
		if [[ ${gx_stat[0]} != T ]]; then
			gx_continue_session
			gx_pause=1
		elif ((${#gx_stopped[@]} == 0)); then
			while gx_stop_session; do :; done
			# The job's shell will go on before the others, and could take a stopped leftover for an idle one.
			gx_pause=0.2
		fi
	done
	gx_continue_session
}

# Succeeds if it found a group to stop, which may have started another in the meantime.
gx_stop_session() {
	local gx_pid gx_pids gx_before=${#gx_stopped[@]}
	gx_wd_list_all
	for gx_pid in "${gx_pids[@]}"; do
		gx_wd_read_stat "$gx_pid" || continue
		[[ ${gx_stat[3]} == "$gx_job_group" ]] || continue
		[[ " -$gx_job_group -$BASHPID ${gx_stopped[*]} " != *" -${gx_stat[2]} "* ]] || continue
		gx_stopped+=("-${gx_stat[2]}")
		kill -s STOP -- "-${gx_stat[2]}"
	done
	((${#gx_stopped[@]} > gx_before))
}

gx_continue_session() {
	((${#gx_stopped[@]} == 0)) || kill -s CONT -- "${gx_stopped[@]}"
	gx_stopped=()
}
