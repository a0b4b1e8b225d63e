//! The event numbers of Arm's PMU architecture, under the `raw-` names of hiperf and simpleperf.

const PREFIX: &str = "raw-";

/// Arm's own mnemonics, with hexadecimal numbers. Text takes a third of the room of a table of pointers.
const MNEMONICS: &str = "
    sw-incr=0 l1i-cache-refill=1 l1i-tlb-refill=2 l1d-cache-refill=3 l1d-cache=4 l1d-tlb-refill=5
    ld-retired=6 st-retired=7 inst-retired=8 exc-taken=9 exc-return=a cid-write-retired=b pc-write-retired=c
    br-immed-retired=d br-return-retired=e unaligned-ldst-retired=f br-mis-pred=10 cpu-cycles=11 br-pred=12
    mem-access=13 l1i-cache=14 l1d-cache-wb=15 l2d-cache=16 l2d-cache-refill=17 l2d-cache-wb=18
    bus-access=19 memory-error=1a inst-spec=1b ttbr-write-retired=1c bus-cycles=1d chain=1e
    l1d-cache-allocate=1f l2d-cache-allocate=20 br-retired=21 br-mis-pred-retired=22 stall-frontend=23
    stall-backend=24 l1d-tlb=25 l1i-tlb=26 l2i-cache=27 l2i-cache-refill=28 l3d-cache-allocate=29
    l3d-cache-refill=2a l3d-cache=2b l3d-cache-wb=2c l2d-tlb-refill=2d l2i-tlb-refill=2e l2d-tlb=2f
    l2i-tlb=30 remote-access=31 ll-cache=32 ll-cache-miss=33 dtlb-walk=34 itlb-walk=35 ll-cache-rd=36
    ll-cache-miss-rd=37 remote-access-rd=38 l1d-cache-lmiss-rd=39 op-retired=3a op-spec=3b stall=3c
    stall-slot-backend=3d stall-slot-frontend=3e stall-slot=3f l1d-cache-rd=40 l1d-cache-wr=41
    l1d-cache-refill-rd=42 l1d-cache-refill-wr=43 l1d-cache-refill-inner=44 l1d-cache-refill-outer=45
    l1d-cache-wb-victim=46 l1d-cache-wb-clean=47 l1d-cache-inval=48 l1d-tlb-refill-rd=4c
    l1d-tlb-refill-wr=4d l1d-tlb-rd=4e l1d-tlb-wr=4f l2d-cache-rd=50 l2d-cache-wr=51 l2d-cache-refill-rd=52
    l2d-cache-refill-wr=53 l2d-cache-wb-victim=56 l2d-cache-wb-clean=57 l2d-cache-inval=58
    l2d-tlb-refill-rd=5c l2d-tlb-refill-wr=5d l2d-tlb-rd=5e l2d-tlb-wr=5f bus-access-rd=60 bus-access-wr=61
    bus-access-shared=62 bus-access-not-shared=63 bus-access-normal=64 bus-access-periph=65 mem-access-rd=66
    mem-access-wr=67 unaligned-ld-spec=68 unaligned-st-spec=69 unaligned-ldst-spec=6a ldrex-spec=6c
    strex-pass-spec=6d strex-fail-spec=6e strex-spec=6f ld-spec=70 st-spec=71 ldst-spec=72 dp-spec=73
    ase-spec=74 vfp-spec=75 pc-write-spec=76 crypto-spec=77 br-immed-spec=78 br-return-spec=79
    br-indirect-spec=7a isb-spec=7c dsb-spec=7d dmb-spec=7e exc-undef=81 exc-svc=82 exc-pabort=83
    exc-dabort=84 exc-irq=86 exc-fiq=87 exc-smc=88 exc-hvc=8a exc-trap-pabort=8b exc-trap-dabort=8c
    exc-trap-other=8d exc-trap-irq=8e exc-trap-fiq=8f rc-ld-spec=90 rc-st-spec=91 l3d-cache-rd=a0
    l3d-cache-wr=a1 l3d-cache-refill-rd=a2 l3d-cache-refill-wr=a3 l3d-cache-wb-victim=a6
    l3d-cache-wb-clean=a7 l3d-cache-inval=a8 sample-pop=4000 sample-feed=4001 sample-filtrate=4002
    sample-collision=4003 cnt-cycles=4004 stall-backend-mem=4005 l1i-cache-lmiss=4006
    l2d-cache-lmiss-rd=4009 l2i-cache-lmiss=400a l3d-cache-lmiss-rd=400b sve-inst-retired=8002
    sve-inst-spec=8006";

/// Where hiperf spells them otherwise.
const HIPERF_SPELLINGS: &str = "
    l1-icache-refill=1 l1-itlb-refill=2 l1-dcache-refill=3 l1-dcache=4 l1-dtlb-refill=5 load-retired=6
    store-retired=7 instruction-retired=8 exception-taken=9 exception-return=a l1-icache=14 l1-dcache-wb=15
    l2-dcache=16 l2-dcache-refill=17 l2-dcache-wb=18 l1-dcache-allocate=1f l2-dcache-allocate=20 l1-dtlb=25
    l1-itlb=26 l2-icache=27 l2-icache-refill=28 l3-dcache-allocate=29 l3-dcache-refill=2a l3-dcache=2b
    l3-dcache-wb=2c l2-dtlb-refill=2d l2-itlb-refill=2e l2-dtlb=2f l2-itlb=30";

fn entries() -> impl Iterator<Item = (&'static str, &'static str)> {
    [MNEMONICS, HIPERF_SPELLINGS]
        .into_iter()
        .flat_map(str::split_ascii_whitespace)
        .filter_map(|entry| entry.split_once('='))
}

pub fn number(name: &str) -> Option<u64> {
    let (_, name) =
        name.split_at_checked(PREFIX.len()).filter(|(start, _)| start.eq_ignore_ascii_case(PREFIX))?;
    u64::from_str_radix(entries().find(|entry| entry.0.eq_ignore_ascii_case(name))?.1, 16).ok()
}

pub fn all() -> impl Iterator<Item = String> {
    entries().map(|entry| format!("{PREFIX}{}", entry.0))
}
