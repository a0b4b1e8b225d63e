//! What the Intel, AMD, Arm, IBS and SPE drivers refuse or get wrong, one case each. `honesty` has the general rule.

use super::*;

fn fallback() -> Options {
    Options { flags: Flags::FALLBACK, ..Options::default() }
}

fn every(period: u64) -> Options {
    Options { period, ..Options::default() }
}

/// 2,600,000 occurrences on a P-core, and 400,000 on an E-core.
const ON_BOTH_TYPES: [Stay; 2] = [Stay { cpu: 3, ms: 50, rate: 52_000 }, Stay { cpu: 9, ms: 50, rate: 8000 }];

fn totals(bench: &Bench, spec: &str, stays: &[Stay]) -> Vec<(u64, Status)> {
    let monitor = bench.open(spec, Options::default());
    bench.kernel.run(stays);
    rows(&monitor, PERFEV_TOTAL)
}

#[test]
fn one_core_type_is_never_scaled_up_for_the_other_and_says_so() {
    let bench = Bench::of(&Machine::alder_lake());
    assert_eq!(totals(&bench, "cpu_atom/cycles/", &ON_BOTH_TYPES), [(400_000, Status::Exact)]);
    assert_eq!(totals(&bench, "cpu_atom/cycles/", &ON_BOTH_TYPES[..1]), [(0, Status::NeverRan)]);
    assert_eq!(totals(&bench, "L1-dcache-load-misses", &ON_BOTH_TYPES), [(2_600_000, Status::Exact)]);
    assert_ne!(flags_of(&bench.open("cpu_atom/cycles/", Options::default()), 0) & PERFEV_EVENT_SOME_CPUS, 0);
    assert_ne!(flags_of(&bench.open("L1-icache-loads", Options::default()), 0) & PERFEV_EVENT_SOME_CORES, 0);
}

#[test]
fn multiplexing_on_one_core_type_is_scaled_by_the_time_there() {
    let bench = Bench::of(&Machine::alder_lake());
    assert_eq!(
        totals(&bench, &["cpu_core/branches/"; 10].join(","), &ON_BOTH_TYPES),
        [(2_600_000, Status::Scaled); 10]
    );
    assert_eq!(
        totals(&bench, &["branches"; 10].join(","), &ON_BOTH_TYPES),
        [(3_000_000, Status::Scaled); 10]
    );
}

#[test]
fn a_group_that_fits_only_the_big_core_gives_a_lower_bound() {
    let stays = [Stay { cpu: 1, ms: 80, rate: 1000 }, Stay { cpu: 8, ms: 20, rate: 50_000 }];
    let spec = format!("{{{}}}", ["instructions"; 7].join(","));
    assert_eq!(totals(&Bench::of(&Machine::phone()), &spec, &stays), [(1_000_000, Status::Incomplete); 7]);
}

#[test]
fn a_core_type_that_is_offline_is_left_out_until_it_comes_online() {
    let bench = Bench::of(&Machine { offline: 4..12, ..Machine::alder_lake() });
    assert_eq!(totals(&bench, "cycles", &ON_BOTH_TYPES[..1]), [(2_600_000, Status::Exact)]);
    let following = bench.open("cycles", Options { flags: Flags::FOLLOW_CPUS, ..system() });
    bench.tree.write(&Machine::alder_lake().files());
    bench.kernel.set_machine(&Machine::alder_lake());
    following.reset().unwrap();
    bench.kernel.run(&ON_BOTH_TYPES);
    assert_eq!(rows(&following, PERFEV_TOTAL)[0].0, 3_000_000);
}

#[test]
fn an_arm_event_that_no_core_implements_is_refused() {
    let error = Bench::of(&Machine::neoverse()).refusal("raw-ld-retired", Options::default());
    assert!(error.reason == PERFEV_REASON_ABSENT_EVENT && error.message.contains("0x6"), "{error}");
}

#[test]
fn top_down_events_get_their_leader_on_the_core_type_that_needs_one() {
    for spec in ["topdown-retiring", "{topdown-retiring,cycles}", "topdown-retiring,topdown-be-bound"] {
        assert_eq!(
            totals(&Bench::of(&Machine::alder_lake()), spec, &ON_BOTH_TYPES)[0],
            (3_000_000, Status::Exact),
            "{spec}"
        );
    }
    for spec in ["{topdown-retiring,slots}", "slots,topdown-retiring", "topdown-retiring,slots"] {
        let bench = Bench::of(&Machine::sapphire_rapids());
        assert_eq!(totals(&bench, spec, &ON_BOTH_TYPES[..1]), [(2_600_000, Status::Exact); 2], "{spec}");
    }
}

#[test]
fn counts_in_the_samples_of_a_multiplexed_group_are_lower_bounds() {
    let bench = Bench::of(&Machine::sapphire_rapids());
    let monitor = bench
        .open("{cycles/period=9/,instructions}:S", Options { cpus: Some("0".into()), ..Options::default() });
    let [leader, member] = &bench.kernel.opened()[..] else { panic!() };
    let mut statuses = Vec::new();
    for running in [100, 60] {
        leader.write(&sample(leader, 1, &[2, 100, running, 7, leader.id, 0, 8, member.id, 0]));
        flush_and_drain(&monitor, |record| statuses.push(copied(record.counts, record.n_counts)[1].status));
    }
    assert_eq!(statuses, [PERFEV_COUNT_EXACT, PERFEV_COUNT_INCOMPLETE]);
}

#[test]
fn missing_branch_records_are_named_and_not_taken_for_a_missing_event() {
    let options = Options { sample: SampleFields::BRANCH_STACK, ..every(1000) };
    for machine in [Machine { has_lbr: false, ..Machine::sapphire_rapids() }, Machine::phone()] {
        let error = Bench::of(&machine).refusal("cycles", options.clone());
        assert!(
            error.reason == PERFEV_REASON_UNSUPPORTED && error.message.contains("branch stacks"),
            "{error}"
        );
    }
}

#[test]
fn precise_samples_are_never_batched() {
    for options in [every(1000), Options { flags: Flags::WAKE_EACH, ..every(1000) }] {
        let bench = Bench::of(&Machine::sapphire_rapids());
        let _monitor = bench.open("cycles:pp,memory-stores", options);
        assert!(
            bench.kernel.opened().iter().all(|event| event.attr.precise() != 0 && !event.accepted.is_batched)
        );
    }
}

#[test]
fn counting_both_threads_of_a_core_needs_level_0() {
    let bench = Bench::of(&Machine { paranoid: 1, ..Machine::sapphire_rapids() });
    let _user = WithoutFileRights::begin();
    assert!(bench.refusal("cpu/event=0x3c,any=1/", Options::default()).hint.contains("paranoid=0"));
}

#[test]
fn amd_gives_the_highest_precision_that_each_event_has() {
    let bench = Bench::of(&Machine::zen4());
    let _monitor = bench.open("cycles:P,instructions:P", Options { cpus: Some("0".into()), ..every(4096) });
    let opened: Vec<_> =
        bench.kernel.opened().iter().map(|event| (event.attr.precise(), event.accepted.pmu)).collect();
    assert_eq!(opened, [(2, Some(1)), (0, Some(0))]);
    assert!(bench.refusal("instructions:p", every(4096)).message.contains("precision"));
}

#[test]
fn ibs_gets_the_period_that_it_really_uses() {
    for spec in ["memory-loads", "ibs_op//", "cycles:p"] {
        let bench = Bench::of(&Machine::zen4());
        let _monitor = bench.open(spec, every(1000));
        assert!(
            bench.kernel.opened().iter().all(|event| event.attr.rate == 992 && event.accepted.period == 992),
            "{spec}"
        );
    }
}

#[test]
fn what_ibs_cannot_do_has_its_own_advice() {
    let error = Bench::of(&Machine::zen4()).refusal("{memory-loads,memory-stores}", Options::default());
    assert!(error.hint.contains("memory-ops"), "{error}");

    let unprivileged = Bench::of(&Machine { paranoid: 2, ..Machine::zen4() });
    assert!(unprivileged.refusal("memory-loads:u", Options::default()).hint.contains("paranoid=1"));
    let old = Bench::of(&Machine { linux: (6, 1), ..Machine::zen4() });
    assert!(old.refusal("memory-loads", Options::default()).hint.contains("-a"));
    for bench in [unprivileged, old] {
        assert_ne!(flags_of(&bench.open("memory-loads:u", fallback()), 0) & PERFEV_EVENT_SUBSTITUTED, 0);
    }

    let older = Bench::of(&Machine { linux: (5, 15), ..Machine::zen4() });
    assert_ne!(flags_of(&older.open("memory-loads", system()), 0) & PERFEV_EVENT_OLD_KERNEL, 0);
}

#[test]
fn spe_gives_up_physical_addresses_for_an_ordinary_user_on_request() {
    let bench = Bench::of(&Machine { paranoid: 2, ..Machine::neoverse() });
    let spec = "arm_spe_0/pa_enable=1,pct_enable=1,ts_enable=1/u";
    assert!(bench.refusal(spec, Options::default()).message.contains("physical addresses"));
    let monitor = bench.open(spec, fallback());
    assert!(
        bench.kernel.opened()[0].attr.config == 1 && flags_of(&monitor, 0) & PERFEV_EVENT_COMPROMISES != 0
    );
}

#[test]
fn a_clock_takes_no_shots_on_the_kernels_that_they_can_hang() {
    for (linux, spec, is_refused) in [
        ((6, 15), "cpu-clock", false),
        ((6, 16), "cpu-clock", true),
        ((6, 17), "task-clock", true),
        ((6, 17), "cycles", false),
        ((6, 18), "cpu-clock", false),
    ] {
        let bench = Bench::of(&Machine { linux, ..Machine::neoverse() });
        let monitor = bench.try_open(spec, Options { period: 1_000_000, ..Options::default() }).unwrap();
        let errno = monitor
            .control(None, None, crate::Control::Shots(1))
            .err()
            .and_then(|error| error.raw_os_error());
        assert_eq!(errno, is_refused.then_some(libc::EOPNOTSUPP), "{linux:?} {spec}");
    }
}
