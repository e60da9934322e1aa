# shellcheck shell=bash
gx_watchdog_start() { :; }
gx_watchdog_forward() { gx_signal_group "$1"; }
gx_watchdog_stop() { :; }
