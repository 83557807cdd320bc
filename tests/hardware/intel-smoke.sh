# shellcheck shell=dash
# Runs in the Intel lab, for test_intel.py. Each result is a line "== NAME", then its output.
set -u
options="--accel kvm --image tiny --memory 128M --cpus 2 --workspace ."
clocksource=/sys/devices/system/clocksource/clocksource0/current_clocksource

result() {
    echo "== $1"
    shift
    "$@" 2>&1
}

# shellcheck disable=SC2086 # several words
box() {
    agentvm-kvm --name box $options "$@"
}

mkdir work && cd work && echo hello >greeting || exit
result module ls -d /sys/module/kvm_intel
result boot box -- sh -c 'cat greeting; nproc'
result stop agentvm-kvm stop box
result "start snapshot" box -- sh -c 'cat greeting; nproc'
# shellcheck disable=SC2086
result bench agentvm-kvm bench boot --runs=1 --json $options

box --detach -- sh -c 'echo $$ >pid; exec cpu-probe hold loaded >verdict' &&
    until [ -e loaded ]; do sleep 0.05; done
result suspend agentvm-kvm suspend box
result resume box --quiet -- sh -ec "kill $(cat pid)"'; until [ -s verdict ]; do sleep 0.05; done; cat verdict'
result clock box -- sh -c "cat $clocksource; cpu-probe reading; cpu-probe pass 4"
result "guest's log" box -- sh -c 'dmesg | grep -E "xstate features|WARNING|BUG|Call Trace|MSR acc"'
# shellcheck disable=SC2086
result nested agentvm-kvm $options --cpus 1 --cold --nested -- linux-probe vm
result "host's log" sh -c 'dmesg | grep -E "kvm|WARNING|BUG|Call Trace"'
