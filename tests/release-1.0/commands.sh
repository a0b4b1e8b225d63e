#!/bin/sh
# Command lines that scripts may hold. Each must go on succeeding.
perfev stat -e '{task-clock,page-faults}:u' -e cs:u -x, -o counts.csv true
grep -q page-faults counts.csv
perfev stat --json -e faults:u true
perfev record -q -e faults:u -c 1 -g -d -m 64 -k monotonic -o one.data -- true
perfev report -i one.data --sort comm,dso,sym --json | grep -q '"share"'
perfev report -i one.data --folded | grep -q '^true;'
perfev record -F 999 -e cpu-clock:u --call-graph dwarf,512 -o - true | perfev script -i -
perfev mem record -t load --all-user -o memory.data true
perfev mem report -i memory.data -D -x,
perfev list --json 'cpu-*'
perfev resolve --json 'cycles:u,L1-dcache-load-misses,r11,mem:0x1000:w,profile-99,hw-instructions'
perfev doctor --json
