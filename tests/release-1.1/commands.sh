#!/bin/sh
# Command lines that scripts may hold. Each must go on succeeding.
perfev stat -r 2 -D 1 --timeout 9000 -e faults:u,duration_time,user_time,system_time -x, -o counts.csv true
perfev stat -M 'cpus_utilized,half=faults:u/2' --metric-only --json true
perfev record -q -e faults:u -c 1 --unwind -z --switch-events -N -o old.data true
perfev record -q -e faults:u -c 1 -g --switch-output=1G --switch-max-files 2 -o rotated.data true
perfev record -q -e faults:u -c 1 -g --overwrite -o new.data true
perfev report -i old.data --children -g caller --comms true --percent-limit 1 --inline --json | grep -q '"total_share"'
perfev report -i old.data --flame flame.svg
perfev report -i old.data --pprof profile.pb.gz
perfev report -i old.data --firefox profile.json
perfev diff --json old.data old.data | grep -q '"baseline_share"'
perfev script -i old.data -F comm,pid,tid,time,ip,sym,dso,stackend --ns --show-switch-events
perfev list --json metrics ipc
perfev resolve -M ipc faults
