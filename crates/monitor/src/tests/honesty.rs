//! One rule, over topologies, kernel ages, hidden files and event lists: a count is within its stated status of the
//! truth, or the call fails with the cause.

use super::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// An event string, and whether the core with this PMU counts it.
type Known = (&'static str, fn(&ModelPmu) -> bool);

const EVENTS: [Known; 14] = [
    ("cycles", |_| true),
    ("instructions", |_| true),
    ("branches", |_| true),
    ("L1-dcache-loads", |_| true),
    ("L1-dcache-load-misses", |pmu| pmu.driver != Driver::IntelAtom),
    ("L1-icache-loads", |pmu| pmu.driver != Driver::IntelCore),
    ("stalled-cycles-backend", |pmu| matches!(pmu.driver, Driver::Arm { .. })),
    ("raw-inst-retired", |pmu| matches!(pmu.driver, Driver::Arm { .. })),
    ("raw-ld-retired", |pmu| matches!(pmu.driver, Driver::Arm { events, .. } if events >> 6 & 1 == 1)),
    ("topdown-retiring", |pmu| matches!(pmu.driver, Driver::IntelCore | Driver::IntelAtom)),
    ("cpu_core/branches/", |pmu| pmu.name == "cpu_core"),
    ("cpu_atom/cycles/", |pmu| pmu.name == "cpu_atom"),
    ("armv8_cortex_a76/event=8/", |pmu| pmu.name == "armv8_cortex_a76"),
    ("faults", |_| true),
];

/// What a refusal may blame.
const CAUSES: [u32; 8] = [
    PERFEV_REASON_UNKNOWN_EVENT,
    PERFEV_REASON_ABSENT_EVENT,
    PERFEV_REASON_NO_PMU,
    PERFEV_REASON_HOST_FILE,
    PERFEV_REASON_PERMISSION,
    PERFEV_REASON_GROUP,
    PERFEV_REASON_TARGET,
    PERFEV_REASON_UNSUPPORTED,
];

fn machines() -> impl Strategy<Value = Machine> {
    let all = [
        Machine::phone(),
        Machine::big_little(),
        Machine::neoverse(),
        Machine::alder_lake(),
        Machine::sapphire_rapids(),
        Machine::zen4(),
    ];
    let versions = select(vec![(4, 14), (5, 10), (5, 15), (6, 1), (6, 6), (6, 12)]);
    (select(all.to_vec()), versions, 0..2usize, 0..4, select(vec![-1, 2])).prop_map(
        |(mut machine, linux, taken, offline, paranoid)| {
            // Intel's hybrid PMUs came with 5.13.
            machine.linux = if machine.pmus[0].name == "cpu_core" { linux.max((5, 15)) } else { linux };
            machine.taken_counters = taken;
            machine.paranoid = paranoid;
            machine.offline = match offline {
                0 => machine
                    .pmus
                    .iter()
                    .filter(|pmu| pmu.is_core())
                    .nth(1)
                    .map_or(0..0, |pmu| pmu.cpus.clone()),
                1 => 1..2,
                _ => 0..0,
            };
            machine
        },
    )
}

/// Groups, as indices into [`EVENTS`]. Most are of one event, and most events exist everywhere.
fn groups() -> impl Strategy<Value = Vec<Vec<usize>>> {
    let event = || prop_oneof![3 => 0..4usize, 1 => 0..EVENTS.len()];
    let group =
        prop_oneof![4 => prop::collection::vec(event(), 1), 1 => prop::collection::vec(event(), 2..8)];
    prop_oneof![prop::collection::vec(group.clone(), 1), prop::collection::vec(group, 1..12)]
}

fn options() -> impl Strategy<Value = Options> {
    (0..5, any::<bool>()).prop_map(|(kind, is_partial)| {
        let mut options = match kind {
            0 => system(),
            1 => Options { cpus: Some("all".into()), ..Options::default() },
            2 => Options { cpus: Some("0,2".into()), ..Options::default() },
            _ => Options::default(),
        };
        options.flags.set(Flags::PARTIAL, is_partial);
        options
    })
}

fn spec_of(groups: &[Vec<usize>]) -> String {
    let of_group = |group: &Vec<usize>| {
        format!("{{{}}}:u", group.iter().map(|&event| EVENTS[event].0).collect::<Vec<_>>().join(","))
    };
    groups.iter().map(of_group).collect::<Vec<_>>().join(",")
}

fn core_of(machine: &Machine, cpu: i32) -> &ModelPmu {
    machine.pmus.iter().find(|pmu| pmu.is_core() && pmu.cpus.contains(&cpu)).unwrap()
}

/// Each core type has a rate of its own, so that scaling one of them up cannot pass for the sum.
fn stays(machine: &Machine, visits: &[(Index, u64)]) -> Vec<Stay> {
    let online = machine.online(0..machine.cpu_count());
    let stay = |(cpu, ms): &(Index, u64)| {
        let cpu = *cpu.get(&online);
        Stay { cpu, ms: *ms, rate: 1000 * (1 + 3 * core_of(machine, cpu).cpus.start as u64) }
    };
    visits.iter().map(stay).collect()
}

fn is_honest(row: (u64, Status), truth: u64) -> bool {
    match row {
        (value, Status::Exact) => value == truth,
        (value, Status::Scaled) => value.abs_diff(truth) <= truth / 50,
        (value, Status::Incomplete) => value <= truth,
        (value, _) => value == 0,
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_count_is_within_its_status_of_the_truth_or_the_open_names_the_cause(
        machine in machines(),
        sysfs in select(vec![Sysfs::Readable, Sysfs::Readable, Sysfs::ListsOnly, Sysfs::FilesOnly, Sysfs::Hidden]),
        groups in groups(),
        options in options(),
        visits in prop::collection::vec((any::<Index>(), 10..90u64), 1..5),
    ) {
        let bench = Bench::of(&machine);
        bench.tree.restrict(sysfs);
        let _user = WithoutFileRights::begin();
        let is_possible = groups.iter().all(|group| group.len() <= 5 && group.iter().all(|&event| event < 4))
            && (options.scope != Scope::System || machine.paranoid <= 0);
        let monitor = match bench.try_open(&spec_of(&groups), options.clone()) {
            Ok(monitor) => monitor,
            Err(error) => {
                prop_assert!(!is_possible && CAUSES.contains(&error.reason), "{:?}", error);
                return Ok(());
            }
        };
        monitor.enable().unwrap();
        let stays = stays(&machine, &visits);
        bench.kernel.run(&stays);
        let in_scope = |stay: &&Stay| options.cpus.as_deref() != Some("0,2") || [0, 2].contains(&stay.cpu);
        let occurrences = |has_it: &dyn Fn(&ModelPmu) -> bool| -> u64 {
            stays.iter().filter(in_scope).filter(|stay| has_it(core_of(&machine, stay.cpu))).map(|stay| stay.ms * stay.rate).sum()
        };
        let members = groups.iter().flat_map(|group| group.iter().map(move |&event| (group, event)));
        for (index, (row, (group, event))) in rows(&monitor, PERFEV_TOTAL).into_iter().zip(members).enumerate() {
            let flags = flags_of(&monitor, index);
            let is_software = |event: usize| EVENTS[event].0 == "faults";
            // A software member runs only where its group does, which it must then say.
            let group_has_it = |pmu: &ModelPmu| group.iter().any(|&other| !is_software(other) && EVENTS[other].1(pmu));
            let follows_group = is_software(event) && flags & PERFEV_EVENT_SOME_CPUS != 0 && is_honest(row, occurrences(&group_has_it));
            let truth = occurrences(&EVENTS[event].1);
            prop_assert!(is_honest(row, truth) || follows_group, "{} reads {:?}, not {}", EVENTS[event].0, row, truth);
            // An event that is named after its PMU says by that name which CPUs it leaves out.
            let is_told = flags & (PERFEV_EVENT_SOME_CPUS | PERFEV_EVENT_NOT_OPENED) != 0 || EVENTS[event].0.contains('/');
            prop_assert!(is_told || truth == occurrences(&|_| true), "{} leaves CPUs out in silence", EVENTS[event].0);
            if is_possible && groups.len() == 1 && truth != 0 {
                prop_assert_eq!(row.1, Status::Exact);
            }
        }
    }
}
