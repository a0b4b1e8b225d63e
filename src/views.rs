//! The library's own data as C structs.

use crate::arena::Arena;
use ::perfev_events::host::{CpuSet, Host, Pmu, PmuKind, TraceField, parse_trace_fields};
use ::perfev_events::{Event, Part};
use perfev_core::abi::{
    PERFEV_EVENT_NOT_OPENED, PERFEV_FRAME_INLINED, PERFEV_FRAME_KERNEL, PERFEV_LIMITS_CAP_PERFMON,
    PERFEV_LIMITS_CAP_SYS_ADMIN, PERFEV_LIMITS_CORE_PMU, PERFEV_LIMITS_SECCOMP, PERFEV_LIMITS_TRACEFS,
    PERFEV_PARANOID_UNKNOWN, PERFEV_PART_AUXILIARY, PERFEV_PMU_AUX, PERFEV_PMU_CORE, PERFEV_PMU_UNCORE,
    PERFEV_REASON_NONE, perfev_error, perfev_event, perfev_field, perfev_frame, perfev_limits, perfev_node,
    perfev_part, perfev_pmu, perfev_pmu_cap, perfev_pmu_field, size_field,
};
use perfev_core::error::{Detail, Result, one_line};
use perfev_profile::{Frame, TreeNode};
use perfev_sys::process;
use std::ffi::c_char;
use std::os::unix::ffi::OsStrExt;
use std::ptr;

/// Text for a char array, cut to fit.
pub fn chars<const N: usize>(text: impl AsRef<[u8]>) -> [c_char; N] {
    std::array::from_fn(|at| text.as_ref().get(at).filter(|_| at + 1 < N).map_or(0, |&byte| byte as c_char))
}

/// A `perfev_error` with its texts. It reuses its buffers, so that a drain that ends or is stopped allocates nothing.
pub struct ErrorView {
    pub error: perfev_error,
    message: Vec<u8>,
    hint: Vec<u8>,
}

/// What `perfev_last_error` gives before a thread's first failure.
pub const NO_ERROR: perfev_error = perfev_error {
    size: size_field::<perfev_error>(),
    reason: PERFEV_REASON_NONE,
    code: 0,
    event: -1,
    cpu: -1,
    tid: -1,
    offset: 0,
    length: 0,
    message: c"".as_ptr(),
    hint: c"".as_ptr(),
};

impl ErrorView {
    pub const NONE: Self = Self { error: NO_ERROR, message: Vec::new(), hint: Vec::new() };

    pub fn set(&mut self, detail: &Detail) {
        one_line(&detail.message, &mut self.message);
        one_line(&detail.hint, &mut self.hint);
        self.error = perfev_error {
            reason: detail.reason,
            code: -detail.errno,
            event: detail.event,
            cpu: detail.cpu,
            tid: detail.tid,
            offset: detail.span.start as u32,
            length: detail.span.len() as u32,
            message: self.message.as_ptr().cast(),
            hint: self.hint.as_ptr().cast(),
            ..NO_ERROR
        };
    }
}

fn cpu_list(cpus: Option<&CpuSet>, arena: &mut Arena) -> *const c_char {
    arena.text(cpus.map(ToString::to_string).unwrap_or_default())
}

fn part(part: &Part, arena: &mut Arena) -> perfev_part {
    perfev_part {
        size: size_field::<perfev_part>(),
        n_ids: part.ids.len() as u32,
        flags: if part.auxiliary { PERFEV_PART_AUXILIARY } else { 0 },
        reserved: 0,
        pmu: arena.text(&part.pmu),
        cpus: cpu_list(part.cpus.as_ref(), arena),
        attr: arena.one(part.attr).cast(),
        ids: if part.ids.is_empty() { ptr::null() } else { arena.array(part.ids.clone()) },
    }
}

fn field(field: &TraceField, arena: &mut Arena) -> perfev_field {
    let &TraceField { kind, offset, bytes: n_bytes, flags, .. } = field;
    perfev_field {
        size: size_field::<perfev_field>(),
        kind,
        offset,
        n_bytes,
        flags,
        reserved: 0,
        name: arena.text(&field.name),
        declaration: arena.text(&field.declaration),
    }
}

/// An error that belongs to an event or a metric.
pub fn error(detail: &Detail, arena: &mut Arena) -> *const perfev_error {
    let mut view = ErrorView::NONE;
    view.set(detail);
    arena.array(vec![view.message, view.hint]);
    arena.one(view.error)
}

/// An event, with its parts and a tracepoint's fields.
pub fn event(event: &Event, host: &Host, arena: &mut Arena) -> *const perfev_event {
    let parts: Vec<perfev_part> = event.parts.iter().map(|one| part(one, arena)).collect();
    let fields: Vec<perfev_field> = parse_trace_fields(&event.trace_format(host).unwrap_or_default())
        .iter()
        .map(|one| field(one, arena))
        .collect();
    let kept_out_by = event.error.as_ref().filter(|_| event.has(PERFEV_EVENT_NOT_OPENED));
    let error = kept_out_by.map_or(ptr::null(), |cause| error(cause, arena));
    let mut note = Vec::new();
    one_line(&event.note, &mut note);
    let view = perfev_event {
        size: size_field::<perfev_event>(),
        leader: event.leader as u32,
        n_parts: parts.len() as u32,
        n_fields: fields.len() as u32,
        flags: event.flags,
        scale: event.scale,
        name: arena.text(&event.name),
        unit: arena.text(&event.unit),
        description: arena.text(event.description.as_bytes()),
        params: arena.text(&event.params),
        note: arena.array(note).cast(),
        error,
        parts: arena.list(parts),
        fields: arena.list(fields),
    };
    arena.one(view)
}

/// A PMU, with its format and its capabilities.
pub fn pmu(pmu: &Pmu, arena: &mut Arena) -> Result<perfev_pmu> {
    let mut fields = Vec::new();
    for name in pmu.field_names()? {
        if let Some(field) = pmu.field(&name)? {
            fields.push(perfev_pmu_field {
                size: size_field::<perfev_pmu_field>(),
                word: field.word.into(),
                mask: field.mask,
                name: arena.text(&name),
                bits: arena.text(&field.text),
            });
        }
    }
    let cap = |name: String| perfev_pmu_cap {
        size: size_field::<perfev_pmu_cap>(),
        reserved: 0,
        value: arena.text(pmu.cap(&name).unwrap_or_default()),
        name: arena.text(name),
    };
    let caps: Vec<perfev_pmu_cap> = pmu.cap_names()?.into_iter().map(cap).collect();
    Ok(perfev_pmu {
        size: size_field::<perfev_pmu>(),
        r#type: pmu.type_number,
        flags: match pmu.kind {
            PmuKind::Core => PERFEV_PMU_CORE,
            PmuKind::Uncore => PERFEV_PMU_UNCORE,
            PmuKind::Trace => PERFEV_PMU_AUX,
            PmuKind::Software | PmuKind::Other => 0,
        },
        n_fields: fields.len() as u32,
        n_caps: caps.len() as u32,
        reserved: 0,
        name: arena.text(&pmu.name),
        cpus: cpu_list(pmu.cpus.as_ref(), arena),
        fields: arena.list(fields),
        caps: arena.list(caps),
    })
}

/// The calling thread's limits and rights.
pub fn limits(host: &Host) -> perfev_limits {
    let limits = host.limits();
    let tracefs = host.find_tracefs();
    let facts = [
        (PERFEV_LIMITS_CAP_PERFMON, limits.cap_perfmon),
        (PERFEV_LIMITS_CAP_SYS_ADMIN, limits.cap_sys_admin),
        (PERFEV_LIMITS_SECCOMP, limits.seccomp),
        (PERFEV_LIMITS_CORE_PMU, host.core_pmu_names().is_ok_and(|names| !names.is_empty())),
        (PERFEV_LIMITS_TRACEFS, tracefs.as_ref().is_some_and(|(_, readable)| readable.is_ok())),
    ];
    perfev_limits {
        size: size_field::<perfev_limits>(),
        flags: facts.iter().filter(|(_, holds)| *holds).fold(0, |all, (flag, _)| all | flag),
        paranoid: limits.paranoid.unwrap_or(PERFEV_PARANOID_UNKNOWN),
        max_frames: host.max_frames().unwrap_or(0),
        n_cpus: host.online_cpus().as_slice().len() as u32,
        page_bytes: process::page_bytes() as u32,
        max_freq: host.max_freq().unwrap_or(0),
        lockable_bytes: limits.lockable_bytes(),
        max_fds: process::fd_limit(),
        tracefs: chars(tracefs.map(|(mount, _)| mount).unwrap_or_default().as_os_str().as_bytes()),
    }
}

fn frame_flags(frame: &Frame<'_>) -> u32 {
    (if frame.is_kernel { PERFEV_FRAME_KERNEL } else { 0 })
        | if frame.is_inlined { PERFEV_FRAME_INLINED } else { 0 }
}

/// Its strings stay the report's.
pub fn frame(frame: &Frame<'_>) -> perfev_frame {
    perfev_frame {
        addr: frame.addr,
        offset: frame.offset,
        file_offset: frame.file_offset,
        flags: frame_flags(frame),
        line: frame.line,
        file: frame.file.as_ptr(),
        symbol: frame.symbol.as_ptr(),
        source: frame.source.as_ptr(),
        reserved: ptr::null(),
    }
}

/// Its strings stay the report's.
pub fn node(node: &TreeNode<'_>) -> perfev_node {
    perfev_node {
        depth: node.depth,
        flags: frame_flags(&node.frame),
        samples: node.sum.samples,
        period: node.sum.period,
        share: node.share,
        file_offset: node.frame.file_offset,
        file: node.frame.file.as_ptr(),
        symbol: node.frame.symbol.as_ptr(),
    }
}
