//! Counts, their rows and their statuses.

use super::*;

const EXACT: Status = Status::Exact;
const SCALED: Status = Status::Scaled;

fn is_on_atom(event: &FakeEvent) -> bool {
    event.attr.config >> 32 == 10
}

#[test]
fn two_core_types_are_summed_and_scaled_once() {
    let bench = Bench::new(HYBRID);
    let monitor = bench.open("instructions", Options::default());
    bench.set(|event| if is_on_atom(event) { (30, 100, 40) } else { (70, 100, 60) });
    assert_eq!(rows(&monitor, PERFEV_TOTAL), [(100, EXACT)]);
    assert_eq!(rows(&monitor, PERFEV_BY_PART | PERFEV_AND_RESET), [(30, EXACT), (70, EXACT)]);
    bench.set(|event| if is_on_atom(event) { (40, 400, 90) } else { (101, 400, 110) });
    assert_eq!(rows(&monitor, PERFEV_TOTAL), [(123, SCALED)]);
    assert_eq!(rows(&monitor, PERFEV_BY_PART), [(30, SCALED), (93, SCALED)]);
}

#[test]
fn a_group_splits_by_core_type_and_its_software_member_joins_each() {
    let bench = Bench::new(HYBRID);
    let monitor = bench.open("{cycles,faults}", system());
    let opened: Vec<_> = bench
        .kernel
        .opened()
        .iter()
        .map(|event| (event.attr.config >> 32, event.target.cpu, event.leader.is_some()))
        .collect();
    let expected = [(10, 2), (10, 3), (4, 0), (4, 1)].map(|(pmu, cpu)| [(pmu, cpu, false), (0, cpu, true)]);
    assert_eq!(opened, expected.concat());
    assert!(
        bench.kernel.opened().iter().all(|event| event.enabled == event.leader.is_none()
            && event.attr.has(flag::DISABLED) == event.enabled)
    );
    bench.set(|_| (5, 10, 10));
    assert_eq!(rows(&monitor, PERFEV_TOTAL), [(20, EXACT), (20, EXACT)]);
}

#[test]
fn scaling_neither_overflows_nor_trusts_the_kernel() {
    let bench = Bench::new("cpu/type 4");
    let monitor = bench.open("cycles", Options::default());
    for (reading, row) in [
        ((1 << 50, 1 << 40, 1 << 39), (1 << 51, SCALED)),
        ((100, 10, 11), (100, EXACT)),
        ((u64::MAX, 4, 1), (u64::MAX, SCALED)),
    ] {
        bench.set(|_| reading);
        assert_eq!(rows(&monitor, PERFEV_TOTAL), [row]);
    }
}

#[test]
fn each_thread_has_its_own_factor() {
    let bench = Bench::new("cpu/type 4");
    let monitor = bench.open("cycles", Options { pids: vec![1, 2, 3], ..Options::default() });
    bench.set(|event| [(10, 100, 100), (10, 100, 25), (0, 100, 0)][event.target.tid as usize - 1]);
    assert_eq!(rows(&monitor, PERFEV_BY_THREAD), [(10, EXACT), (40, SCALED), (0, Status::NeverRan)]);
    assert_eq!(rows(&monitor, PERFEV_TOTAL), [(75, SCALED)]);
}

#[test]
fn uncore_boxes_open_on_their_mask_only() {
    let bench = Bench::new(HYBRID);
    let monitor = bench.open("{uncore_imc/reads/,cpu-clock},power/heat,chip=1/", system());
    let opened: Vec<_> =
        bench.kernel.opened().iter().map(|event| (event.attr.kind, event.target.cpu)).collect();
    assert_eq!(opened, [(20, 0), (1, 0), (20, 2), (1, 2), (21, 0), (21, 2), (30, 0)]);
    bench.set(|_| (5, 10, 10));
    assert_eq!(rows(&monitor, PERFEV_AND_RESET), [(20, EXACT), (10, EXACT), (5, EXACT)]);
    assert_eq!(rows(&monitor, PERFEV_TOTAL), [(0, EXACT), (0, EXACT), (5, EXACT)], "a level is not reset");
    assert!(bench.refusal("reads", Options::default()).message.contains("whole package"));
    assert!(bench.refusal("reads", Options { cpus: Some("1".into()), ..system() }).hint.contains("0,2"));
    let error = bench.refusal("{cycles,power/energy-pkg/}", system());
    assert!(
        error.reason == PERFEV_REASON_GROUP
            && error.message.contains("'power'")
            && error.message.contains("'cpu_atom'")
    );
}

#[test]
fn a_per_package_event_opens_once_in_each() {
    let bench = Bench::new(HYBRID);
    bench.tree.write("power/cpumask 0-3\npower/events/energy-pkg.per-pkg 1");
    (0..4).for_each(|cpu| {
        bench
            .tree
            .write(&format!("/sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id {}", cpu / 2))
    });
    let _monitor = bench.open("energy-pkg", system());
    assert_eq!(bench.kernel.opened().iter().map(|event| event.target.cpu).collect::<Vec<_>>(), [0, 2]);
}

#[test]
fn an_offline_cpu_is_skipped_and_rows_keep_their_numbers() {
    let bench = Bench::of(&Machine { offline: 1..2, ..Machine::sapphire_rapids() });
    let monitor = bench.open("cpu-clock", system());
    bench.set(|event| (event.target.cpu as u64, 1, 1));
    assert_eq!(rows(&monitor, PERFEV_BY_CPU), [(0, EXACT), (2, EXACT), (3, EXACT)]);
}

#[test]
fn an_old_kernel_loses_only_what_the_library_added() {
    let bench = Bench::of(&Machine { linux: (4, 14), ..Machine::big_little() });
    let monitor = bench.open("{cycles,instructions}", Options::default());
    let opened: Vec<_> =
        bench.kernel.opened().iter().map(|event| (event.attr.config, event.target.cpu)).collect();
    assert_eq!(opened, (0..8).flat_map(|cpu| [(0, cpu), (1, cpu)]).collect::<Vec<_>>());
    bench.set(|_| (5, 200, 25));
    assert_eq!(
        (rows(&monitor, PERFEV_TOTAL), flags_of(&monitor, 1) & PERFEV_EVENT_COMPROMISES),
        (vec![(40, EXACT); 2], PERFEV_EVENT_OLD_KERNEL)
    );

    let bench = Bench::of(&Machine { linux: (4, 14), ..Machine::sapphire_rapids() });
    bench.tree.write("cpu/format/wide config3:0-63");
    let monitor = bench.open("memory-loads", Options::default());
    assert_eq!(monitor.stats().unwrap().flags, PERFEV_STATS_FINAL_LOSS_UNKNOWN);
    let mut loads = bench.kernel.opened().into_iter().filter(|event| event.leader.is_some());
    assert!(
        loads.all(|event| event.attr.sample_type & PERFEV_SAMPLE_WEIGHT != 0 && event.attr.precise() == 2)
    );
    let sample = SampleFields::from_bits_retain(PERFEV_SAMPLE_DATA_PAGE_SIZE);
    let asked = bench.refusal("faults", Options { period: 1, sample, ..Options::default() });
    assert!(asked.reason == PERFEV_REASON_OLD_KERNEL && asked.message.contains("data page size"));
    assert!(bench.refusal("cpu/wide=1/", Options::default()).message.contains("config3"));
    assert!(
        Bench::of(&Machine::zen4())
            .refusal("cpu/event=1,period=99/ppp", Options::default())
            .message
            .contains("precision")
    );
}

#[test]
fn intels_loads_open_behind_their_auxiliary_leader_and_apart_from_stores() {
    let bench = Bench::new(HYBRID);
    let monitor =
        bench.open("memory-ops/ldlat=50/u", Options { cpus: Some("0".into()), ..Options::default() });
    let opened: Vec<_> = bench
        .kernel
        .opened()
        .iter()
        .map(|event| (event.attr.config, event.attr.config1, event.leader.is_some(), event.attr.precise()))
        .collect();
    assert_eq!(opened, [(0x8203, 0, false, 3), (0x1cd, 50, true, 3), (0x2cd, 0, false, 3)]);
    assert!(
        bench
            .kernel
            .opened()
            .iter()
            .all(|event| event.attr.has(flag::EXCLUDE_KERNEL) && !event.attr.has(flag::USE_CLOCKID))
    );
    bench.set(|_| (5, 10, 10));
    assert_eq!(rows(&monitor, PERFEV_TOTAL), [(10, EXACT)]);
}

#[test]
fn a_phone_is_told_about_its_property() {
    for (sign, command) in [
        ("/system/build.prop x", "setprop security.perf_harden 0"),
        ("/system/etc/param/a x", "param set security.perf_harden 0"),
    ] {
        let bench = Bench::of(&Machine { paranoid: 3, ..Machine::phone() });
        bench.tree.write(sign);
        assert!(bench.refusal("cs:u", Options::default()).hint.contains(command));
        // With the property off, only the policy is left to refuse.
        bench.tree.write("/proc/sys/kernel/perf_event_paranoid 1");
        let error = bench.refusal("cs:u", Options::default());
        assert!(
            error.message.contains("SELinux")
                && error.hint.contains("no app")
                && !error.hint.contains(command)
        );
    }
}

#[test]
fn a_cpu_that_refuses_a_bpf_program_is_named() {
    let bench = Bench::new(HYBRID);
    let monitor = bench.open("profile-997", Options { flags: Flags::NO_RING, ..system() });
    let error = monitor.attach_raw_bpf(0, 2).unwrap_err();
    assert_eq!((error.cpu, error.event), (1, 0));
}

/// On a CPU without that counter, the instruction that reads it would kill the thread.
#[test]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
fn only_an_event_that_every_cpu_has_is_read_in_user_space() {
    let is_user_read = |files: &str, spec: &str| {
        let options = Options { flags: Flags::USER_READ, ..Options::default() };
        Bench::new(files).open(spec, options).shared_events().unwrap().lock().list[0]
            .has(PERFEV_EVENT_USER_READ)
    };
    let alike = HYBRID.lines().filter(|line| !line.contains("cpu_atom") && !line.contains("cpu_core/cpus"));
    let alike = alike.collect::<Vec<_>>().join("\n").replace("cpu_core", "cpu");
    assert!(is_user_read(&alike, "cycles"));
    assert!(!is_user_read(HYBRID, "cycles") && !is_user_read(HYBRID, "cpu_core/cycles/"));
}
