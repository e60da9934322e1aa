# The watchdog itself, which judges a command idle or slow and kills it. Every doubt favours the task.
#
# gx_wd_counted is its own clock: the time between two looks that both found nothing in the
# task's way, without naps that ended late. It is the least time that the task can have had,
# and gx_wd_time gives the most.
#
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # The wrapper and the watchdog's files share their variables.

# Sets gx_wd_words to so many milliseconds, for a person.
gx_wd_spell() {
	local gx_s=$(($1 / 1000))
	if ((gx_s < 60)); then
		gx_wd_words=$gx_s.$(($1 % 1000 / 100))s
		gx_wd_words=${gx_wd_words/.0s/s}
		return
	fi
	gx_wd_words=
	((gx_s >= 3600)) && gx_wd_words=$((gx_s / 3600))h
	((gx_s / 60 % 60)) && gx_wd_words+=$((gx_s / 60 % 60))m
	((gx_s % 60)) && gx_wd_words+=$((gx_s % 60))s
}

# Sets gx_wd_tick to the smaller of itself and this length, within these bounds.
gx_wd_bound_tick() {
	local gx_length=$(($1 < $2 ? $2 : $1))
	((gx_length < gx_wd_tick)) && gx_wd_tick=$gx_length
}

gx_wd_choose_tick() {
	local gx_least=$(((gx_wd_time - gx_wd_began) / gx_wd_age_share))
	gx_wd_tick=$gx_wd_max_tick
	((gx_wd_idle)) && gx_wd_bound_tick $((gx_wd_idle / gx_wd_checks)) $((gx_wd_idle < gx_wd_min_tick ? gx_wd_idle : gx_wd_min_tick))
	gx_least=$((gx_least < gx_wd_step_tick ? gx_wd_step_tick : gx_least > gx_wd_min_tick ? gx_wd_min_tick : gx_least))
	if ((gx_wd_slow)); then
		gx_wd_bound_tick $((gx_wd_slow / gx_wd_checks)) "$gx_least"
	elif ((gx_wd_factor)); then
		gx_wd_bound_tick $(((gx_wd_time - ${gx_wd_first_line:-$gx_wd_began}) / gx_wd_age_share)) "$gx_least"
	fi
}

# Waits a tick, and sets gx_wd_napped to its naps that ended on time, and so were not suspended.
# gx_wd_passed is the same as the clock measured it.
gx_wd_wait_tick() {
	local gx_left gx_nap
	gx_wd_napped=0 gx_wd_passed=0
	for ((gx_left = gx_wd_tick; gx_left > 0; gx_left -= gx_nap)); do
		gx_nap=$((gx_left < gx_wd_max_nap ? gx_left : gx_wd_max_nap))
		gx_wd_nap "$gx_nap" || exit
		((gx_wd_elapsed > gx_nap + gx_wd_late)) ||
			gx_wd_napped=$((gx_wd_napped + gx_nap)) gx_wd_passed=$((gx_wd_passed + gx_wd_elapsed))
	done
}

# Looks at the files, and at "all" or "known" processes. These come first: what one wrote before
# it slept is then seen. New ones are sought only if there is no sign of life without them.
gx_wd_look() {
	local gx_before="${gx_wd_facts[*]}" gx_start=$gx_wd_time
	gx_wd_held='' gx_wd_running='' gx_wd_used=0
	gx_wd_survey "$1"
	gx_wd_clock
	((gx_wd_time - gx_start > gx_wd_late)) || gx_wd_passed=$((gx_wd_passed + gx_wd_time - gx_start))
	gx_start=$gx_wd_time gx_wd_outage='' gx_wd_changed=''
	gx_wd_stat_files || gx_wd_outage=1
	gx_wd_clock
	((gx_wd_time - gx_start > gx_wd_tick && gx_wd_time - gx_start > gx_wd_min_tick)) && gx_wd_outage=1
	[[ ${gx_wd_facts[*]} == "$gx_before" ]] || gx_wd_changed=1
	if [[ $1 == all || $gx_wd_changed ]] || ((gx_wd_used > 10 && gx_wd_used > gx_wd_passed / 10)); then
		gx_wd_silent_looks=0
	elif ((gx_wd_silent_looks++ % gx_wd_search_ticks == 0 || gx_wd_tick < gx_wd_max_tick)) || [[ $gx_wd_seek ]]; then
		gx_wd_survey new
	fi
}

# Takes the time that counts since the last look. Succeeds, with gx_wd_why, if the task is idle.
gx_wd_judge_idle() {
	local gx_what='no output and no CPU use'
	((gx_wd_idle)) || return
	if [[ $gx_wd_ignore_cpu == true ]]; then
		# One that wants a CPU, and has had none for a tick, is starved and not spinning.
		((gx_wd_used == 0 && $1 > 0)) || gx_wd_running=
		gx_wd_used=0 gx_what='no output'
	fi
	((${#gx_wd_watch[@]})) && gx_what=${gx_what/output/output, no change in a watched file}
	gx_wd_spent=$((gx_wd_spent + gx_wd_used))
	# The kernel counts in steps of 10 ms.
	if [[ $gx_wd_changed$gx_wd_outage ]] || ((gx_wd_spent > 10 && gx_wd_spent > gx_wd_idle / gx_wd_idle_share)); then
		gx_wd_quiet=0 gx_wd_quiet_checks=0 gx_wd_spent=0
		return 1
	fi
	[[ -z $gx_wd_held$gx_wd_running ]] || return
	(($1 == 0)) || gx_wd_quiet=$((gx_wd_quiet + $1)) gx_wd_quiet_checks=$((gx_wd_quiet_checks + 1))
	((gx_wd_quiet >= gx_wd_idle)) || return
	gx_wd_spell "$gx_wd_quiet"
	gx_wd_why="$gx_what for $gx_wd_words ($gx_wd_quiet_checks check"
	((gx_wd_quiet_checks == 1)) || gx_wd_why+=s
	gx_wd_why+=')'
}

# Takes gx_wd_counted as of the last look. A new line came after that look, and before now.
gx_wd_judge_steps() {
	local gx_least=$(($1 - gx_wd_last_line))
	gx_wd_clock
	if ((gx_wd_lines > 0)); then
		if [[ -z $gx_wd_first_line ]]; then
			gx_wd_first_line=$gx_wd_read_at
			((gx_wd_lines > 1)) && [[ -z $gx_wd_copied ]] && gx_wd_set_limit
		elif ((gx_wd_slow == 0)); then
			# It may be the first line again, in another file.
			[[ $gx_wd_lone ]] || gx_wd_set_limit
		elif ((gx_least > gx_wd_slow)); then
			gx_wd_spell "$gx_least"
			gx_wd_slow_run+=("$gx_wd_words")
		else
			gx_wd_slow_run=()
		fi
		# Those after the first line took less than a tick.
		((gx_wd_lines == 1)) || gx_wd_slow_run=()
	fi
	[[ $gx_wd_lines == 0 && -z $gx_wd_missed ]] || gx_wd_last_line=$gx_wd_counted
	((${#gx_wd_slow_run[@]} >= gx_wd_slow_steps)) || return
	gx_wd_spell "$gx_wd_slow"
	gx_wd_why="${#gx_wd_slow_run[@]} steps in a row took over $gx_wd_words each$gx_wd_basis; the last took at least ${gx_wd_slow_run[*]: -1}"
}

# Makes the limit from the longest that the first step can have been.
gx_wd_set_limit() {
	local gx_most=$((gx_wd_time + 10 - gx_wd_first_line))
	((gx_wd_slow == 0)) || return 0
	gx_wd_slow=$((gx_most * gx_wd_factor / 1000 + 1))
	gx_wd_spell "$gx_most"
	gx_wd_basis=" (${gx_rules[4]} times a first step of at most $gx_wd_words)"
}

gx_wd_signal_tree() {
	kill -s "$1" -- "-$gx_group" "${!gx_wd_ours[@]}"
	kill -s CONT -- "-$gx_group" "${!gx_wd_ours[@]}"
}

# Succeeds once the tree is empty, and fails after so many milliseconds.
gx_wd_await_tree() {
	local gx_left=$1 gx_pause=20
	while gx_wd_scan new; ((${#gx_wd_ours[@]})); do
		((gx_left > 0)) && gx_wd_nap "$gx_pause" || return
		[[ -z $2 ]] || gx_wd_signal_tree "$2"
		gx_left=$((gx_left - gx_pause)) gx_pause=$((gx_pause < 200 ? 2 * gx_pause : gx_pause))
	done
}

# Looks again, and succeeds if this verdict stands.
gx_wd_confirm() {
	local gx_comm gx_stat
	gx_wd_look "$2"
	gx_wd_read_stat "$gx_group" && { [[ $1 == slow ]] || gx_wd_judge_idle 0; } && return
	gx_wd_quiet=0 gx_wd_quiet_checks=0
	return 1
}

# Saves the evidence, which may take long, and ends the tree.
gx_wd_kill() {
	gx_wd_confirm "$1" all || return
	echo -E "$1 on $gx_host: $gx_wd_why"$'\n\n'"$(gx_wd_print_tree)" >"$gx_dir/.command.stuck"
	if ! gx_wd_confirm "$1" known; then
		rm -f -- "$gx_dir/.command.stuck"
		return
	fi
	# The wrapper must have this before it sees the command end.
	echo "$1 ${!gx_wd_ours[*]};$gx_wd_why"
	gx_wd_signal_tree TERM
	gx_wd_seek=1
	if ! gx_wd_await_tree "$gx_kill_grace"; then
		gx_wd_signal_tree KILL
		gx_wd_await_tree "$gx_leftover_wait" KILL
	fi
	echo finished
	exit
}

gx_wd_watchdog() {
	local gx_comm gx_stat gx_was_clear='' gx_credit gx_before gx_look_at gx_beats=0 gx_next_beat=0 gx_longest
	local -A gx_wd_ours=() gx_wd_afar=() gx_wd_totals=() gx_wd_offsets=() gx_wd_versions=() gx_wd_heads=() gx_wd_has_line=()
	gx_wd_read_stat "$gx_group" || return
	gx_wd_born=${gx_stat[19]} gx_wd_counted=0 gx_wd_napped=0 gx_wd_tick=0
	gx_wd_clock
	gx_wd_began=$gx_wd_time gx_wd_read_at=$((gx_wd_born * 10))
	# A container may show another uptime than the one that start times are in.
	((gx_wd_read_at <= gx_wd_time && gx_wd_read_at > gx_wd_time - gx_wd_max_tick)) || gx_wd_read_at=$((gx_wd_time - gx_wd_min_tick))
	# The longest tick, as in Rules.Beat.
	gx_longest=$((gx_wd_idle > 0 && (gx_wd_slow == 0 || gx_wd_idle < gx_wd_slow) ? gx_wd_idle : gx_wd_slow))
	gx_longest=$((gx_longest ? gx_longest / gx_wd_checks : gx_wd_max_tick))
	gx_longest=$((gx_longest < gx_wd_min_tick ? gx_wd_min_tick : gx_longest > gx_wd_max_tick ? gx_wd_max_tick : gx_longest))
	while :; do
		gx_look_at=$gx_wd_time gx_before=$gx_wd_counted gx_credit=0
		gx_wd_look known
		[[ $gx_was_clear && -z $gx_wd_held$gx_wd_outage ]] && gx_credit=$gx_wd_napped gx_wd_counted=$((gx_wd_counted + gx_wd_passed))
		gx_was_clear=1
		[[ $gx_wd_held$gx_wd_outage ]] && gx_was_clear=
		if ((gx_wd_slow + gx_wd_factor)) && [[ -z $gx_wd_outage ]]; then
			gx_wd_read_steps
			gx_wd_judge_steps "$gx_before" && gx_wd_kill slow
			[[ $gx_wd_unread ]] || gx_wd_read_at=$gx_look_at
		fi
		gx_wd_judge_idle "$gx_credit" && gx_wd_kill idle
		if ((gx_wd_time >= gx_next_beat)); then
			gx_beats=$((gx_beats + 1)) gx_next_beat=$((gx_wd_time + gx_longest * gx_wd_beat_ticks))
			echo "$gx_beats" >"$gx_dir/.command.beat"
		fi
		gx_wd_clock
		gx_wd_choose_tick
		gx_wd_wait_tick
	done
}
