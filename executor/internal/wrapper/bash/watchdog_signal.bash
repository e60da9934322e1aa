# The checkpoint's signal: when it is sent, who gets it, and the wait for them.
#
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # The wrapper and the watchdog's files share their variables.

# Asking kill -l would take a fork, which can block on a frozen FUSE mount.
builtin declare -A gx_wd_signal_numbers
gx_wd_signal_numbers=([HUP]=1 [INT]=2 [QUIT]=3 [USR1]=10 [USR2]=12 [ALRM]=14 [TERM]=15 [XCPU]=24)

# Sets gx_wd_listeners to the processes of the tree that are ready for this signal, else to the group.
gx_wd_find_listeners() {
	local gx_pid gx_comm gx_stat gx_text gx_bit gx_masked gx_caught gx_shell gx_maybe=() gx_wd_seek='' IFS=$' \t\n'
	local -A gx_wd_ours=() gx_wd_afar=()
	gx_wd_listeners=()
	for gx_pid in "${gx_wd_savers[@]}"; do
		gx_wd_read_stat "$gx_pid" && gx_wd_ours[$gx_pid]=${gx_stat[19]}
	done
	gx_wd_has_proc && gx_wd_scan all
	gx_bit=$((1 << (${gx_wd_signal_numbers[$1]} - 1)))
	for gx_pid in "${!gx_wd_ours[@]}"; do
		gx_text=
		IFS= read -r -d '' gx_text <"$gx_wd_proc/$gx_pid/status"
		[[ $gx_text =~ SigBlk:.[0-9a-f]*([0-9a-f]{8}).*SigCgt:.[0-9a-f]*([0-9a-f]{8}) ]] || continue
		gx_masked=$((16#${BASH_REMATCH[1]})) gx_caught=$((16#${BASH_REMATCH[2]}))
		gx_wd_read_stat "$gx_pid" || continue
		# A shell blocks signals for a moment whenever it starts a program.
		[[ $gx_comm == bash || $gx_comm == sh || $gx_comm == dash || $gx_comm == *.sh ]] && gx_masked=0 gx_shell=1 || gx_shell=
		# It catches INT by itself. With a trap on EXIT, bash catches this set, give or take
		# HUP, INT, QUIT and CHLD, and dies of them.
		if ((gx_caught & gx_bit)) && { [[ $gx_shell && $1 == INT ]] || (((gx_caught | 16#10007) == 16#43817eff)); }; then
			gx_maybe+=("$gx_pid")
		elif (((gx_masked | gx_caught) & gx_bit)); then
			gx_wd_listeners+=("$gx_pid")
		else
			# sigwait hides what it waits for.
			gx_text=
			read -r gx_text <"$gx_wd_proc/$gx_pid/wchan"
			[[ $gx_text == *sigtimedwait* ]] && gx_maybe+=("$gx_pid")
		fi
	done
	((${#gx_wd_listeners[@]})) || gx_wd_listeners=("${gx_maybe[@]}")
	((${#gx_wd_listeners[@]})) || gx_wd_listeners=("-$gx_group")
}

# A scheduler's clock stands still in a suspension. The guard's, which keeps gx_limit, does not.
gx_wd_timer() {
	local gx_left gx_nap
	gx_clock
	gx_left=$((gx_job_start + gx_rules[7] / 1000000 - gx_now))
	gx_wd_clock
	while ((gx_left > 0)); do
		gx_nap=$((gx_left < gx_wd_max_nap ? gx_left : gx_wd_max_nap))
		gx_wd_nap "$gx_nap" || exit
		((gx_limit == 0 && gx_wd_elapsed > gx_nap + gx_wd_min_tick)) && gx_wd_elapsed=$((gx_nap + gx_wd_min_tick))
		((gx_wd_elapsed < 0)) || gx_left=$((gx_left - gx_wd_elapsed))
	done
	gx_wd_find_listeners "${gx_rules[6]}"
	gx_wd_is_alive "$gx_group" || return
	echo "told ${gx_wd_listeners[*]};"
	gx_wd_tell_listeners
	echo finished
}

gx_wd_tell_listeners() {
	kill -s "${gx_rules[6]}" -- "${gx_wd_listeners[@]}"
	kill -s CONT -- "-$gx_group" "${gx_wd_listeners[@]}"
}

# Takes a process, or a group with a minus sign.
gx_wd_is_alive() {
	local gx_comm gx_stat
	if [[ $1 != -* ]] && gx_wd_has_proc; then gx_wd_read_stat "$1"; else kill -0 -- "$1"; fi
}

gx_wd_await_savers() {
	local gx_i gx_pause=5
	for ((gx_i = 0; gx_i < ${#gx_wd_savers[@]}; gx_i++)); do
		while gx_wd_is_alive "${gx_wd_savers[gx_i]}"; do
			gx_clock
			if ((gx_wd_deadline > 0 && gx_now >= gx_wd_deadline)); then
				kill -s KILL -- "${gx_wd_savers[gx_i]}"
				break
			fi
			gx_sleep "$gx_pause"
			gx_pause=$((gx_pause < 100 ? 2 * gx_pause : gx_pause))
		done
	done
}
