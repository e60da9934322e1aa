#!/usr/bin/env bash
if (($# == 0)); then cd -- / || exit; unset GRIDEXEC_MEM_MB; export GRIDEXEC_TASK=to-retry GRIDEXEC_ATTEMPT=1 GRIDEXEC_CPUS=1; exec -- bash --norc -o pipefail /srv/run/tasks/000/5.1/.command.sh text </dev/null; fi; builtin shift
echo to-retry $GRIDEXEC_ATTEMPT; [ $GRIDEXEC_ATTEMPT -gt 1 ] || { kill -TERM $PPID; sleep 9; }
