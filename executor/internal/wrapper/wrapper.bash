# The gridexec wrapper. It claims each attempt of this job, runs its command and reports how it
# ended. It needs bash 4.2 and coreutils. Settings (durations in milliseconds) and a table with a
# row for each job follow it. Its names begin with gx_, to stay clear of the job's environment.
#
# Descriptors: 6 and 7 are the command's output files, 8 comes from the guard, 9 goes to it.
#
# shellcheck shell=bash
# shellcheck disable=SC2154 # The back end sets grid_*, and the settings come after this file.

# ---- Set aside whatever in the job's environment would disturb this script.

\builtin set -- "$SHELLOPTS" "${POSIXLY_CORRECT+POSIXLY_CORRECT=$POSIXLY_CORRECT}"
\builtin set +aeuvxkmCEPT +o posix +o pipefail -fhB
\builtin unalias -a
for gx_ in "${!gx_@}" PATH LC_ALL FUNCNEST; do
	[[ $gx_ != gx_ && ${!gx_+set} ]] && builtin set -- "$@" "$gx_=${!gx_}"
done
builtin unset -v "${!gx_@}" FUNCNEST
gx_job_env=("${@:3}")
[[ $2 ]] && gx_job_env+=("$2")
[[ $1 == braceexpand:hashall:interactive-comments ]] || gx_job_env+=("SHELLOPTS=$1")
for gx_ in : break cd command continue dd echo env eval exec exit export false hash head jobs kill local \
	ls mapfile mkdir printf read return set shift sleep stat trap true unset wait; do
	if builtin declare -F "$gx_"; then
		gx_job_functions+="$(builtin declare -f "$gx_")"$'\n'"builtin export -f $gx_"$'\n'
		builtin unset -f "$gx_"
	fi
done >/dev/null # once, since each redirection flushes the job's log, which is a request on FUSE
export -n SHELLOPTS grid_index grid_job
PATH=/usr/bin:/bin:$PATH LC_ALL=C IFS=$' \t\n'

# ---- Signals.

# CONT is left out on purpose: trapping it can make bash lose a TERM that follows.
gx_signals=(HUP INT QUIT ABRT USR1 USR2 ALRM TERM XCPU VTALRM PROF)

gx_on_signal() {
	gx_signal=${gx_signal:-$1} gx_woken=1
	[[ -z $gx_group ]] || gx_forward "$1"
}

gx_forward() {
	if ((${#gx_rules[@]})); then gx_watchdog_forward "$1"; else gx_signal_group "$1"; fi
}

# A stopped process acts on a signal only once it is continued.
gx_signal_group() {
	kill -s "$1" -- "-$gx_group" && kill -s CONT -- "-$gx_group"
} 2>/dev/null

for gx_ in "${gx_signals[@]}"; do
	# shellcheck disable=SC2064 # The name is meant to be filled in now.
	trap "gx_on_signal $gx_" "$gx_"
done
# These only mean that a write failed. Ignoring them would be inherited; catching them is not.
trap : PIPE XFSZ

# ---- Small things. A function leaves its result in a variable, since $(...) costs a fork.

gx_log() {
	printf 'gridexec: job %s, attempt %s: %s\n' "$gx_job" "${gx_id:-unknown}" "$1" >&2
}

gx_clock() {
	if [[ $EPOCHREALTIME == *.* ]]; then
		gx_now=$((${EPOCHREALTIME/./} / 1000))
	else
		printf -v gx_now '%(%s)T000' -1
	fi
}

gx_to_seconds() {
	printf -v gx_seconds %d.%03d $(($1 / 1000)) $(($1 % 1000))
}

gx_sleep() {
	gx_to_seconds "$1"
	sleep "$gx_seconds"
}

# ---- The environment.

# Remembers the job's variables that match these patterns, to put them back over the environment file.
gx_keep_job_variables() {
	local gx_pattern gx_prefix gx_name gx_names gx_prefixes
	for gx_pattern; do
		gx_prefixes=("${gx_pattern%%[!A-Za-z0-9_]*}")
		[[ ${gx_prefixes[0]} == [A-Za-z_]* ]] || gx_prefixes=({A..Z} {a..z} _)
		for gx_prefix in "${gx_prefixes[@]}"; do
			eval 'gx_names=("${!'"$gx_prefix"'@}")'
			for gx_name in "${gx_names[@]}"; do
				# shellcheck disable=SC2053 # It is a pattern.
				[[ $gx_name == $gx_pattern && $gx_name != gx_* ]] && gx_job_variables+=("$gx_name=${!gx_name}")
			done
		done
	done
}

# Fails unless the environment file is whole. One read takes it all, since each costs requests on FUSE.
gx_read_env() {
	local gx_text
	gx_file_env=()
	[[ $gx_env_hash ]] || return 0
	IFS= read -r -d '' gx_text 2>/dev/null <"$gx_run/env/$gx_env_hash"
	[[ $'\n'$gx_text == *$'\nend\n' ]] && eval "gx_file_env=(${gx_text:0:${#gx_text}-4})"
}

# Sorts entries into gx_plain, which export passes on unseen by ps, and gx_special, which only env
# can set: functions, other names that bash refuses, and variables that mean something to bash.
gx_sort_env() {
	local gx_entry
	gx_plain=() gx_special=()
	for gx_entry; do
		case ${gx_entry%%=*} in
		'' | _ | PWD) ;;
		[0-9]* | *[!A-Za-z0-9_]* | BASH | BASHOPTS | BASHPID | BASH_ALIASES | BASH_ARG[CV] | BASH_ARGV0 | \
			BASH_CMDS | BASH_COMMAND | BASH_COMPAT | BASH_LINENO | BASH_MONOSECONDS | BASH_REMATCH | BASH_SOURCE | \
			BASH_SUBSHELL | BASH_VERSINFO | BASH_XTRACEFD | COMP_WORDBREAKS | DIRSTACK | EPOCHREALTIME | \
			EPOCHSECONDS | EUID | EXECIGNORE | FUNCNAME | FUNCNEST | GROUPS | HISTCMD | IFS | LINENO | OPTIND | \
			PIPESTATUS | POSIXLY_CORRECT | PPID | RANDOM | SECONDS | SHELLOPTS | SRANDOM | UID)
			gx_special+=("$gx_entry")
			;;
		*) gx_plain+=("$gx_entry") ;;
		esac
	done
}

# Puts env, with these options, in front of gx_command if there is anything for it to do.
gx_add_env() {
	(($# + ${#gx_special[@]})) || return 0
	hash env nice
	# env would take such a program for a variable.
	[[ ${gx_command[0]} == *=* ]] && gx_command=("${BASH_CMDS[nice]}" -n 0 -- "${gx_command[@]}")
	gx_command=("${BASH_CMDS[env]}" "$@" -- "${gx_special[@]}" "${gx_command[@]}")
}

# ---- Before the claim.

# Sets gx_unseen to the first path that the attempt needs and cannot see. Fails for another run.
gx_look() {
	local gx_format gx_expected="gridexec 1"$'\n'"$gx_run_id"$'\n'
	IFS= read -r -d '' gx_format 2>/dev/null <"$gx_run/format"
	if [[ $gx_expected != "$gx_format"* ]]; then
		gx_log "$gx_run/format belongs to another run"
		return 1
	elif [[ $gx_format != "$gx_expected" ]]; then
		gx_unseen=$gx_run/format
	elif [[ ! -d ${gx_dir%/*} ]]; then
		gx_unseen=${gx_dir%/*}
	elif ! gx_read_env; then
		gx_unseen=$gx_run/env/$gx_env_hash
	elif ! cd -- "$gx_cwd" 2>/dev/null; then
		gx_unseen=$gx_cwd
	else
		gx_unseen=
	fi
}

# Clears a stale "not found" by opening the nearest visible directory above a path and,
# with "list", by dropping that directory's cached pages and listing it.
gx_refresh() {
	local gx_parent=${1%/*}
	while [[ $gx_parent == */* && ! -d $gx_parent ]]; do gx_parent=${gx_parent%/*}; done
	: <"$gx_parent/"
	[[ $2 == list ]] || return 0
	dd if="$gx_parent/" iflag=nocache count=0
	# shellcheck disable=SC2012 # The names are not used.
	ls -f -- "$gx_parent/" | head -n "$gx_refresh_entries"
} >/dev/null 2>&1

# On success, this shell is in the task's directory.
gx_await_files() {
	local gx_pause=0 gx_step=open gx_deadline
	gx_clock
	gx_deadline=$((gx_now + gx_visibility_wait))
	while [[ -z $gx_signal ]] && gx_look; do
		[[ $gx_unseen ]] || return 0
		gx_clock
		if ((gx_pause > 0 && gx_now >= gx_deadline)); then
			gx_log "$gx_unseen is missing, unreadable or incomplete on $gx_host after $gx_visibility_wait ms"
			break
		fi
		((gx_pause == 0)) || gx_sleep "$gx_pause"
		gx_refresh "$gx_unseen" "$gx_step"
		gx_step=list gx_pause=$((gx_pause < 500 ? 2 * gx_pause + 50 : 1000))
	done
	return 1
}

# Succeeds if this job made the claim. gx_fault is set if the claim then took no content.
gx_claim() {
	local gx_claim=$gx_dir/.command.begin gx_won=
	mkdir -- "$gx_dir"
	[[ -z $gx_signal ]] || return 1
	set -C
	{
		gx_won=1
		printf 'job=%s\nhost=%s\n' "$gx_job" "$gx_host" || gx_fault="cannot write to $gx_claim"
	} >"$gx_claim"
	set +C
	if [[ $gx_won ]]; then
		return 0
	elif [[ -d $gx_claim ]]; then
		gx_log "fenced; nothing was run"
	elif [[ -e $gx_claim ]]; then
		gx_log "claimed already; nothing was run"
	else
		gx_log "cannot create $gx_claim (is the disk or the quota full?); nothing was run"
	fi
	return 1
}

# ---- The guard.

# It has a process group of its own, and so outlives a SIGKILL to the job's. It kills the command
# when its input ends, keeps the time limit, and drops the notice, which may block.
gx_guard() {
	local gx_verb gx_word gx_next=
	trap '' "${gx_signals[@]}" PIPE
	cd / || :
	while :; do
		# Without -t, an inherited TMOUT would apply.
		[[ $gx_next ]] || gx_seconds=86400
		if read -r -t "$gx_seconds" gx_verb gx_word; then
			gx_next=
			case $gx_verb in
			started)
				gx_group=$gx_word
				((gx_limit > 0)) && gx_next=TERM && gx_to_seconds "$gx_limit"
				;;
			ended) gx_group= ;;
			notice)
				if : >"$gx_run/inbox/$gx_word"; then echo dropped; else echo failed; fi
				return
				;;
			esac
		elif (($? <= 128)); then
			[[ -z $gx_group ]] || gx_signal_group KILL
			return
		elif [[ $gx_next == TERM ]]; then
			echo overdue
			gx_signal_group TERM
			gx_next=KILL
			gx_to_seconds "$gx_kill_grace"
		elif [[ $gx_next == KILL ]]; then
			gx_signal_group KILL
			gx_next=
		fi
	done
}

gx_start_guard() {
	set -m
	coproc gx_pipes { gx_guard 6>&- 7>&- 8<&- 9>&-; } 2>/dev/null
	set +m
	gx_guard_pid=$!
	exec 8<&"${gx_pipes[0]}" 9>&"${gx_pipes[1]}"
}

# ---- Measurements.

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

# Reads the counters, which only grow in the life of a job. What cannot be read is 0.
gx_measure() {
	local gx_key gx_value gx_fields
	gx_clock
	gx_cpu=0 gx_ooms=0 gx_peak=0
	if read -r gx_value <"/proc/$$/stat"; then
		# shellcheck disable=SC2206 # Numbers; cutime and cstime count hundredths of a second.
		gx_fields=(${gx_value##*) })
		gx_cpu=$(((gx_fields[13] + gx_fields[14]) * 10))
	fi
	[[ $gx_oom_file ]] || return 0
	while read -r gx_key gx_value; do
		[[ $gx_key == oom_kill ]] && gx_ooms=$gx_value
	done <"$gx_oom_file"
	read -r gx_peak <"$gx_peak_file"
} 2>/dev/null

gx_check_outputs() {
	local gx_path gx_size gx_list='' gx_refreshed='' gx_i=0 gx_paths=() gx_files=() gx_sizes=()
	for gx_path in "${gx_outputs[@]}"; do
		[[ $gx_path == /* ]] || gx_path=$gx_cwd/$gx_path
		# Another node of the job may have made it.
		if [[ ! -e $gx_path && -z $gx_signal && ${gx_path%/*} != "$gx_refreshed" ]]; then
			gx_refresh "$gx_path" list
			gx_refreshed=${gx_path%/*}
		fi
		gx_paths+=("$gx_path")
		[[ -f $gx_path ]] && gx_files+=("$gx_path")
	done
	# shellcheck disable=SC2207 # Numbers.
	((${#gx_files[@]} == 0)) || gx_sizes=($(exec stat -L -c %s -- "${gx_files[@]}"))
	((${#gx_sizes[@]} == ${#gx_files[@]})) || gx_sizes=()
	for gx_path in "${gx_paths[@]}"; do
		gx_size=-1
		[[ $gx_path == "${gx_files[gx_i]}" ]] && gx_size=${gx_sizes[gx_i]:--1} gx_i=$((gx_i + 1))
		if [[ ! -e $gx_path ]]; then
			gx_size=missing gx_missing=missing_output
		elif [[ $gx_path -ot $gx_dir/.command.begin ]]; then
			gx_size=old:$gx_size gx_old=old_output
		fi
		gx_list+=,$gx_size
	done
	gx_facts+=("outputs=${gx_list#,}")
}

# ---- The command.

# Writes .command.sh, without the environment file, which may hold secrets.
# Given an argument, that script goes straight to the task's text.
gx_write_repeat() {
	local gx_line gx_words gx_command=("${gx_argv[@]}")
	((${#gx_argv[@]})) || gx_command=(bash --norc -o pipefail "$gx_dir/.command.sh" text)
	gx_sort_env "${gx_task_env[@]}"
	gx_add_env
	printf -v gx_line 'cd -- %q || exit;' "$gx_cwd"
	if ((${#gx_plain[@]})); then
		printf -v gx_words ' %q' "${gx_plain[@]}"
		gx_line+=" export$gx_words;"
	fi
	printf -v gx_words ' %q' "${gx_command[@]}"
	gx_line+=" exec --$gx_words </dev/null"
	# shellcheck disable=SC2016 # It is for the other script to expand.
	((${#gx_argv[@]})) || gx_line='if (($# == 0)); then '$gx_line$'; fi; builtin shift\n'$gx_script
	printf '%s\n' '#!/usr/bin/env bash' "$gx_line" >"$gx_dir/.command.sh" && gx_repeat_written=1
}

# Sets gx_command and gx_plain.
gx_prepare() {
	local gx_status gx_options=()
	if ((${#gx_argv[@]})); then
		gx_command=("${gx_argv[@]}")
	elif ((${#gx_script} <= gx_max_argument)); then
		# Under ssh, some builds of bash would read .bashrc.
		gx_command=("$BASH" --norc -o pipefail -c -- "$gx_script" bash)
	else
		gx_write_repeat || return
		gx_command=("$BASH" --norc -o pipefail "$gx_dir/.command.sh" text)
	fi
	# Bash cannot restore a signal that was ignored when it started, as under nohup; a recent env
	# can. The mask leaves out QUIT, which bash ignores by itself.
	IFS= read -r -d '' gx_status 2>/dev/null <"/proc/$$/status"
	if [[ $gx_status =~ SigIgn:.[0-9a-f]*([0-9a-f]{8}) ]] && ((16#${BASH_REMATCH[1]} & 16#7ffffffb)); then
		env --default-signal true 2>/dev/null && gx_options=(--default-signal)
	fi
	gx_sort_env "${gx_job_env[@]}" "${gx_file_env[@]}" "${gx_job_variables[@]}" "${gx_task_env[@]}"
	gx_add_env "${gx_options[@]}"
}

# Turns a subshell into the command. It tells the guard by itself, so that it never runs unguarded.
gx_become_command() {
	echo "started $BASHPID" >&9 || exit 125
	exec </dev/null >&6 2>&7 6>&- 7>&- 8<&- 9>&-
	set -- "$gx_job_functions" "${#gx_command[@]}" "${gx_command[@]}" PWD "${gx_plain[@]}"
	# From here on, any name may be the task's.
	{
		unset -v "${!gx_@}" grid_index grid_job LC_ALL
		export -- "${@:$2+3}"
		eval "$1"
	} 2>/dev/null
	# The complaint of exec would name a line of this script.
	if [[ $3 == */* && ! -e $3 ]] || ! builtin hash -- "$3" 2>/dev/null; then
		builtin printf '%s: command not found\n' "$3" >&2
		builtin exit 127
	fi
	builtin exec -- "${@:3:$2}"
}

gx_wait_for_command() {
	while :; do
		gx_woken=
		wait "$gx_group"
		gx_code=$?
		# A trapped signal ends wait early.
		[[ $gx_woken ]] && ((gx_code > 128)) || return 0
		# Some versions lose the status of a child that ends at that instant, and would wait for ever.
		if ! kill -0 "$gx_group" && [[ $'\n'$(jobs -rp)$'\n' == *$'\n'$gx_group$'\n'* ]]; then return; fi
	done
} 2>/dev/null

# Waits so many milliseconds for the command's group to empty. A new signal ends the wait.
gx_await_group() {
	local gx_left=$1 gx_pause=5 gx_woken=
	while kill -0 -- "-$gx_group" 2>/dev/null; do
		[[ -z $gx_woken ]] && ((gx_left > 0)) || return 1
		gx_sleep "$gx_pause"
		gx_left=$((gx_left - gx_pause)) gx_pause=$((gx_pause < 100 ? 2 * gx_pause : gx_pause))
	done
}

# The signal that ended the command may be on its way to the wrapper too.
gx_await_signal() {
	local gx_left
	for ((gx_left = gx_signal_wait; gx_left > 0; gx_left -= 50)); do
		[[ -z $gx_signal ]] || return 0
		gx_sleep 50
	done
}

gx_end_leftovers() {
	gx_await_group "$gx_leftover_wait" && return
	gx_log "ending the processes that the command left behind"
	# After a signal they have had their warning, and the scheduler's SIGKILL is near.
	if [[ -z $gx_signal ]]; then
		gx_signal_group TERM
		gx_await_group "$gx_kill_grace" && return
	fi
	gx_signal_group KILL
	gx_await_group "$gx_leftover_wait"
}

# Sets gx_code, unless the command was not started.
gx_run_command() {
	local gx_reply gx_cpu_before gx_ooms_before gx_peak_before
	if ! exec 6>"$gx_dir/.command.out" 7>"$gx_dir/.command.err" || ! gx_prepare; then
		gx_fault="cannot write in $gx_dir"
		return
	fi
	gx_measure
	gx_cpu_before=$gx_cpu gx_ooms_before=$gx_ooms gx_peak_before=$gx_peak
	[[ -z $gx_signal ]] || return
	gx_facts+=("started_ms=$gx_now")

	# Job control gives the command its own group, and INT and QUIT as usual.
	# Left on, it would make wait return when the command is suspended.
	set -m
	(gx_become_command) &
	set +m
	gx_group=$!
	exec 6>&- 7>&-
	cd / || :
	((${#gx_rules[@]} == 0)) || gx_watchdog_start
	[[ -z $gx_signal ]] || gx_forward "$gx_signal"
	gx_wait_for_command
	((${#gx_rules[@]} == 0)) || gx_watchdog_stop
	read -r -t 0 -u 8 && read -r -u 8 gx_reply && [[ $gx_reply == overdue ]] && gx_overdue=time_limit
	gx_end_leftovers
	gx_group=
	echo ended >&9

	gx_measure
	gx_facts+=("ended_ms=$gx_now")
	((gx_cpu > gx_cpu_before)) && gx_facts+=("cpu_ms=$((gx_cpu - gx_cpu_before))")
	# A peak that did not rise is that of an earlier attempt.
	((gx_peak > gx_peak_before)) && gx_facts+=("peak_memory=$gx_peak")
	((gx_ooms > gx_ooms_before)) && gx_oom=oom_kill
	((gx_code > 128)) && [[ -z $gx_overdue$gx_killed$gx_oom ]] && gx_await_signal
	((gx_code == 0 && ${#gx_outputs[@]})) && gx_check_outputs
}

# ---- The report.

gx_write_marker() {
	local gx_text
	printf -v gx_text '%s\n' "$gx_code" version=1 "job=$gx_job" "host=$gx_host" "${gx_facts[@]}" end
	# printf would make a write for each line.
	echo -nE "$gx_text" >"$gx_dir/.exitcode" || gx_log "cannot write $gx_dir/.exitcode"
}

gx_drop_notice() {
	local gx_reply=
	kill -0 "$gx_guard_pid" 2>/dev/null || gx_start_guard
	echo "notice $1" >&9
	gx_to_seconds "$gx_notice_wait"
	while gx_woken= && { read -r -t "$gx_seconds" -u 8 gx_reply || [[ $gx_woken ]]; }; do
		[[ $gx_reply == dropped || $gx_reply == failed ]] && break
	done
	[[ $gx_reply == dropped ]] || gx_log "cannot create $gx_run/inbox/$1"
	if [[ $gx_reply == dropped || $gx_reply == failed ]]; then
		wait "$gx_guard_pid"
	else
		kill -s KILL "$gx_guard_pid"
	fi 2>/dev/null
	exec 8<&- 9>&-
}

gx_report() {
	local gx_flag gx_flags='' gx_failed=$gx_overdue$gx_killed$gx_missing gx_reported
	((gx_code == 0)) || gx_failed=1
	[[ $gx_oom && $gx_allow_oom != true ]] && gx_failed=1
	[[ $gx_failed && -z $gx_signal$gx_repeat_written$gx_not_started ]] && gx_write_repeat

	# The marker and the notice must agree, whatever arrives from now on.
	gx_reported=$gx_signal
	[[ $gx_reported ]] && gx_failed=1 gx_flags=,sig$gx_reported gx_facts+=("signal=$gx_reported")
	for gx_flag in $gx_oom $gx_overdue $gx_killed $gx_missing $gx_old $gx_not_started; do
		gx_flags+=,$gx_flag gx_facts+=("$gx_flag=1")
	done
	gx_flags=${gx_flags#,}
	gx_write_marker
	gx_drop_notice "$gx_id.$gx_code.${gx_flags:--}"
	[[ $gx_failed && -z $gx_repeat_written ]] && gx_write_repeat

	# The job's status is that of its first failure. Grid Engine acts on 99 and 100.
	[[ -z $gx_not_started && ${gx_exit:-0} == 0 ]] || return 0
	case $gx_code in
	0) gx_exit=$((${#gx_failed} > 0)) ;;
	99 | 100 | 125) gx_exit=1 ;;
	*) gx_exit=$gx_code ;;
	esac
}

# ---- The table.

# ID SHARD NAME HASH CWD ENV_HASH NANOSECONDS ALLOW_OOM SCRIPT ARGV_COUNT ENV_COUNT RULE_COUNT ARGV... ENV... RULE... OUTPUT...
gx_attempt() {
	gx_id=$1 gx_dir=$gx_run/tasks/$2/$1 gx_cwd=$5 gx_env_hash=$6 gx_allow_oom=$8 gx_script=$9
	gx_limit=$(($7 > 0 ? ($7 - 1) / 1000000 + 1 : 0))
	gx_argv=("${@:13:${10}}") gx_task_env=("${@:13+${10}:${11}}") gx_rules=("${@:13+${10}+${11}:${12}}")
	gx_outputs=("${@:13+${10}+${11}+${12}}") gx_killed=''
	gx_code='' gx_fault='' gx_oom='' gx_overdue='' gx_missing='' gx_old='' gx_not_started='' gx_repeat_written=''
	gx_facts=()
	if ! gx_await_files || ! gx_claim; then
		[[ -z $gx_signal ]] || gx_log "got SIG$gx_signal before the claim; nothing was run"
		return
	fi
	gx_start_guard
	[[ $gx_fault ]] || gx_run_command
	if [[ -z $gx_code ]]; then
		gx_code=125 gx_not_started=not_started
		gx_log "${gx_fault:-got SIG$gx_signal}; nothing was run"
		exec 6>&- 7>&-
	fi
	gx_report
}

# Takes the number of its own line and of the rows after it. Bash never parses another job's row.
gx_main() {
	local gx_row=()
	gx_clock
	# shellcheck disable=SC2034 # It is for the watchdog.
	gx_job_start=$gx_now
	gx_job=${grid_job//[^ -~]/?} gx_host=${HOSTNAME//[^ -~]/?}
	if [[ $grid_index && $grid_index != *[!0-9]* ]] && ((10#$grid_index < $2)); then
		mapfile -t -s $(($1 + 10#$grid_index)) -n 1 gx_row <"${BASH_SOURCE[0]}"
	fi
	if [[ ${gx_row[0]} == '{ :;'*'; }' ]]; then
		gx_find_cgroup
		eval "${gx_row[0]}"
	else
		gx_log "${BASH_SOURCE[0]} has no whole row for index '$grid_index'; nothing was run"
	fi
	exit "${gx_exit:-125}"
}
