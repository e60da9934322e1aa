# Reading the table, whose format is in table.go and attempt.go, and running an attempt.
#
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # The parts of the script share their variables.

# CWD ENV_HASH NANOSECONDS ALLOW_OOM CPUS MEMORY SETUP CHECKED_SETUP EXIT_FILE EXIT_LOG KILLED_CODE RESULTS UNCOUNTED
# CONTAINER GPUS SCRATCH SAVES_STDOUT INPUTS STAMPS DIGESTS RULE...
gx_take_shared() {
	gx_cwd=$1 gx_pwd=$1 gx_env_hash=$2 gx_allow_oom=$4 gx_setup=${8:-$7} gx_uncounted=${13} gx_rules=("${@:21}")
	gx_container=${14} gx_gpus=${15} gx_wants_scratch=${16#false} gx_saves_stdout=${17#false} gx_inputs=${18} gx_stamps=${19}
	gx_limit=$(($3 > 0 ? ($3 - 1) / 1000000 + 1 : 0))
	gx_resources=("GRIDEXEC_CPUS=$(($5 > 0 ? $5 : 1))")
	(($6 <= 0)) || gx_resources+=("GRIDEXEC_MEM_MB=$((($6 - 1) / 1048576 + 1))")
	[[ -z $gx_link ]] || gx_choose_cwd
	# The job was submitted from the directory of one task, and each script may go back to its own.
	gx_dir_entries=()
	for gx_ in $gx_dir_variables; do
		[[ ${!gx_} == "$gx_cwd" || ${!gx_} == "${gx_cwd_alias:-$gx_cwd}" ]] || gx_dir_entries+=("$gx_=$gx_cwd")
	done
}

# ARGV_COUNT OUTPUT_COUNT ENV_KINDS ARGV... ENV... OUTPUT... OPTIONAL...
gx_take_lists() {
	gx_argv=("${@:4:$1}") gx_required=$2 gx_outputs=("${@:4+$1+${#3}}")
	[[ -z $3 ]] || gx_sort_env "$3" "${@:4+$1:${#3}}"
}

# SHARD/ID SHARED_FIELD NAME HASH SCRIPT [LISTS]
gx_attempt() {
	gx_place=$1 gx_id=${1#*/} gx_dir=$gx_run/tasks/$1 gx_name=$3 gx_script=$5
	[[ $gx_shared == "$2" ]] || eval "gx_take_shared ${gx_fields[$2]}"
	gx_shared=$2 gx_argv=() gx_outputs=() gx_plain=("${gx_dir_entries[@]}") gx_special=() gx_facts=() gx_cut=()
	gx_code='' gx_fault='' gx_oom='' gx_overdue='' gx_killed='' gx_cancelled='' gx_missing='' gx_old=''
	gx_not_started='' gx_repeat_written='' gx_clash='' gx_leftover='' gx_why='' gx_setup_failed='' gx_container_failed=''
	(($# == 5)) || gx_take_lists "${@:6}"
	gx_plain+=("GRIDEXEC_TASK=$3" "GRIDEXEC_ATTEMPT=$((${1##*.} - gx_uncounted))" "${gx_resources[@]}")
	gx_need_guard
	if ! { [[ -z $gx_signal ]] && gx_look && { [[ -z $gx_unseen ]] || gx_await_files; } && gx_claim; }; then
		[[ -z $gx_signal ]] || gx_log "got SIG$gx_signal before the claim; nothing was run"
		return
	fi
	trap gx_on_failed_fork EXIT
	[[ $gx_fault ]] || gx_sync_claim || gx_fault="cannot sync $gx_claim"
	[[ $gx_fault || -z $gx_stamps ]] || gx_await_inputs || gx_fault=$gx_why
	[[ $gx_fault || -z $gx_wants_scratch ]] || gx_make_scratch || gx_why='it cannot make a scratch directory there' gx_fault=$gx_why
	[[ $gx_fault ]] || gx_run_command
	[[ -z $gx_scratch ]] || gx_remove_scratch
	if [[ -z $gx_code ]]; then
		gx_give_up
	else
		gx_ran=1
		gx_write_report
		gx_drop_notices
		[[ $gx_failed && -z $gx_repeat_written ]] && gx_write_repeat
	fi
}

# Ends a job of one attempt. Grid Engine acts on 99 and 100.
gx_run_one() {
	eval "gx_attempt ${gx_fields[1]}"
	[[ -z $gx_blocked ]] || gx_abandon_notice
	gx_dismiss_guard
	[[ $gx_ran ]] || exit 125
	case $gx_code in
	0) exit $((${#gx_failed} > 0)) ;;
	99 | 100 | 125) exit 1 ;;
	esac
	exit "$gx_code"
}

# Takes the number of its own line and of the rows after it. Bash never parses another job's row.
gx_main() {
	gx_clock
	gx_job_start=$gx_now gx_job=${grid_job//[^ -~]/?} gx_host=${!gx_host_variable:-$HOSTNAME}
	gx_host=${gx_host//[^ -~]/?}
	gx_identity="job=$gx_job"$'\n'"host=$gx_host"$'\n'
	if [[ $grid_index && $grid_index != *[!0-9]* ]] && ((10#$grid_index < $2)); then
		mapfile -t -s $(($1 + 10#$grid_index)) -n 1 gx_fields <"${BASH_SOURCE[0]}"
	fi
	IFS=$'\t'
	# shellcheck disable=SC2206 # The row is meant to be split.
	gx_fields=(${gx_fields[0]})
	IFS=$' \t\n'
	if ((${#gx_fields[@]} < 4)) || [[ ${gx_fields[${#gx_fields[@]} - 1]} != end ]]; then
		gx_log "${BASH_SOURCE[0]} has no whole row for index '$grid_index'; nothing was run"
		exit 125
	fi
	gx_count=${gx_fields[0]}
	((gx_lanes <= gx_count)) || gx_lanes=$gx_count
	((${#gx_slot_variables[@]} == 0)) || gx_add_slot_variables
	[[ -z $gx_link ]] || gx_choose_run
	[[ -z $gx_job_cgroup ]] || gx_find_cgroup
	[[ -z $gx_relays_suspension ]] || gx_start_relay
	[[ -z $gx_worker ]] || gx_run_worker
	if ((gx_count == 1)); then gx_run_one; else gx_run_pack; fi
}
