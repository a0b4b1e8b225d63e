//! The exports for replaying and writing perf.data.

use crate::arguments::{array, create, null};
use crate::boundary::{close, guarded, on, valid_ref};
use crate::handles::{Kind, Object};
use crate::opening::{MonitorObject, on_monitor};
use crate::options;
use ::perfev_monitor::Monitor;
use perfev_core::abi::{PERFEV_WRITER_OFF_CPU, perfev_monitor, perfev_opts, perfev_writer};
use perfev_core::error::{Result, need_feature, unknown_bits};
use perfev_core::lock::Mutex;
use perfev_profile::RewritingWriter;
use perfev_sys::Descriptors;
use std::ffi::{c_int, c_void};
use std::sync::Arc;

/// Every flag up to the last.
const ALL_FLAGS: u64 = (PERFEV_WRITER_OFF_CPU << 1) - 1;

/// What a `perfev_writer` stands for.
struct WriterObject {
    writer: Mutex<RewritingWriter>,
    /// Outside the lock, for a forked child.
    descriptors: Arc<Descriptors>,
}

// SAFETY: no other type has this kind.
unsafe impl Object for WriterObject {
    const KIND: Kind = Kind::Writer;
    const NAME: &'static str = "perfev_writer";
    const IS_BUILT: bool = cfg!(feature = "files");
    type Handle = perfev_writer;

    fn shut_down(&self) -> Result<()> {
        self.writer.lock().finish()
    }

    fn close_in_child(&self) {
        // SAFETY: the object is forgotten next.
        unsafe { self.descriptors.close_all() };
    }
}

/// Opens a recording for replay: a file, from its start, or a pipe, for whose first records this call waits.
/// Of the options, only PERFEV_UNORDERED and cpus apply. There is nothing to enable; drain until -ENODATA.
/// A file has no place for an event's compromises or for the cause of a loss, so all loss counts as the kernel's.
/// Memory does not grow with the recording, unless it has no FINISHED_ROUND records or has an SPE trace.
/// Errors: PERFEV_REASON_FORMAT, also for a big-endian file or a perf.data directory; _TRUNCATED; _LIMIT; _IO;
/// _UNSUPPORTED in a build without files.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_open_file(
    fd: c_int,
    opts: *const perfev_opts,
    out: *mut *mut perfev_monitor,
) -> c_int {
    // SAFETY: the header's convention for pointers.
    guarded(|| unsafe {
        create(out, || {
            need_feature(WriterObject::IS_BUILT, "files")?;
            Monitor::open_raw_file(Descriptors::real(), fd, &options::read(opts)?.options)
                .map(MonitorObject::new)
        })
    })
}

/// The bytes of one of a recording's header features, valid until the monitor is closed. A pipe's may only
/// arrive with its later records.
/// Errors: -ENOENT if the recording has no such feature.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_get_feature(
    monitor: *mut perfev_monitor,
    id: u32,
    data: *mut *const c_void,
    len: *mut usize,
) -> c_int {
    on_monitor(monitor, |monitor| {
        if data.is_null() || len.is_null() {
            return Err(null("data or len"));
        }
        let section = monitor.feature(id)?;
        // SAFETY: the header's convention for pointers.
        unsafe {
            data.write_unaligned(section.as_ptr().cast());
            len.write_unaligned(section.len());
        }
        Ok(0)
    })
}

/// Starts a recording of a monitor's events, live or replayed; the monitor may be closed before the writer.
/// A file gets the file format, and what cannot seek the pipe format. flags are PERFEV_WRITER_*. Close it
/// with perfev_writer_close.
/// Errors: PERFEV_REASON_ARGUMENT for a file that is not empty, unless PERFEV_WRITER_PIPE is given;
/// _STATE after PERFEV_CONTROL_RATE has changed a period that the samples do not carry.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_writer_open(
    fd: c_int,
    source: *mut perfev_monitor,
    flags: u64,
    out: *mut *mut perfev_writer,
) -> c_int {
    // SAFETY: the header's convention for pointers.
    guarded(|| unsafe {
        create(out, || {
            need_feature(WriterObject::IS_BUILT, "files")?;
            let monitor = valid_ref::<MonitorObject>(source)?;
            unknown_bits("flags", flags & !ALL_FLAGS)?;
            let descriptors = Descriptors::real();
            let writer =
                RewritingWriter::open(&descriptors, fd, monitor.object().monitor.source_to_record()?, flags)?;
            Ok(WriterObject { writer: Mutex::new(writer), descriptors })
        })
    })
}

/// Appends whole records: a span, or a perfev_record's bytes and n_bytes. They are buffered until a round
/// ends, or 256 KiB. After a failed write, such as to a full disk, every call gives that error again, and
/// the records that were written before stay readable.
/// Errors: PERFEV_REASON_FORMAT if the bytes are not whole records, and nothing is added; _IO.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_writer_add(
    writer: *mut perfev_writer,
    bytes: *const c_void,
    len: usize,
) -> c_int {
    on(writer, |object: &WriterObject| {
        // SAFETY: the header's convention for pointers.
        object.writer.lock().add(unsafe { array(bytes.cast(), len, "bytes") }?).map(|()| 0)
    })
}

/// Adds a FINISHED_ROUND record, and writes what is buffered. Spans bring their own. A caller that adds the
/// bytes of decoded records calls this after each drain, or a reader must sort the whole file at once.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_writer_end_round(writer: *mut perfev_writer) -> c_int {
    on(writer, |object: &WriterObject| object.writer.lock().end_round().map(|()| 0))
}

/// Adds a header feature, with an id from 1 to 255. In a file it replaces any that the writer would make. In
/// a pipe it takes at most 65512 bytes, and an empty one with an id from 20 to 63 reads as perf's end mark.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn perfev_writer_feature(
    writer: *mut perfev_writer,
    id: u32,
    data: *const c_void,
    len: usize,
) -> c_int {
    on(writer, |object: &WriterObject| {
        // SAFETY: the header's convention for pointers.
        object.writer.lock().writer.set_feature(id, unsafe { array(data.cast(), len, "data") }?).map(|()| 0)
    })
}

/// Since 1.1. Finishes the file, and goes on in another, which starts with the names and mappings that are still
/// needed, so that it reads alone. Every record is in exactly one file. Call it between two drains. If the new file
/// cannot be started, the old one goes on.
/// Errors: PERFEV_REASON_STATE without PERFEV_WRITER_ROTATE, and those of perfev_writer_open and _finish.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_writer_rotate(writer: *mut perfev_writer, fd: c_int) -> c_int {
    on(writer, |object: &WriterObject| object.writer.lock().rotate(fd).map(|()| 0))
}

/// Writes what is buffered, and completes the file: event names, build ids, tracepoint formats and the
/// machine's description, and the vDSO and the names of JIT code. Nothing can be added afterwards.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_writer_finish(writer: *mut perfev_writer) -> c_int {
    on(writer, |object: &WriterObject| object.writer.lock().finish().map(|()| 0))
}

/// Finishes the recording if that has not been done, and frees the handle, even if it returns an error.
#[unsafe(no_mangle)]
pub extern "C" fn perfev_writer_close(writer: *mut perfev_writer) -> c_int {
    close::<WriterObject>(writer)
}
