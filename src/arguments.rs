//! Pointers from C, checked as far as they can be and copied in or out.

use crate::handles::{self, Object};
use ::perfev_events::host::Host;
use ::perfev_monitor::{Options, Scope};
use perfev_core::abi::{
    PERFEV_HOST_MOBILE_NAMES, PERFEV_MAX_SPEC_BYTES, PERFEV_REASON_ARGUMENT, PERFEV_REASON_SYNTAX,
    perfev_command_opts, perfev_host, perfev_limits, perfev_mem, perfev_opts, perfev_record, perfev_stats,
};
use perfev_core::error::{Error, Result, unknown_bits};
use std::ffi::{OsStr, c_char, c_int};
use std::mem::{MaybeUninit, offset_of};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// No struct will grow this large, so a larger size is one that was never set.
const MAX_STRUCT_BYTES: usize = 4096;
const MAX_TEXT_BYTES: usize = PERFEV_MAX_SPEC_BYTES as usize;
/// The most that Linux can have.
const MAX_PIDS: usize = 1 << 22;

/// A struct that starts with its size.
///
/// # Safety
/// Its first member is a `u32`, and any bytes make a valid value.
pub unsafe trait Growing: Sized {
    const NAME: &'static str;
    /// Its size in the first release, which stays as it is when members are added.
    const FIRST_BYTES: usize;
}

macro_rules! growing {
    ($($name:ident ends with $last:ident: $kind:ty;)*) => {$(
        // SAFETY: the struct is `repr(C)`, starts with `size`, and has only numbers and raw pointers.
        unsafe impl Growing for $name {
            const NAME: &'static str = stringify!($name);
            const FIRST_BYTES: usize = offset_of!($name, $last) + size_of::<$kind>();
        }
    )*};
}

growing! {
    perfev_host ends with pmus: usize;
    perfev_limits ends with tracefs: [u8; 256];
    perfev_opts ends with host: usize;
    perfev_stats ends with aux_gaps: u64;
    perfev_command_opts ends with stdio: usize;
    perfev_record ends with reserved: usize;
    perfev_mem ends with block_text: [u8; 16];
}

#[cold]
pub fn null(name: &str) -> Error {
    Error::argument(format!("{name} is NULL"))
}

/// # Safety
/// `pointer` is NULL or points to a `u32`.
unsafe fn size_of_struct<T: Growing>(pointer: *const T) -> Result<usize> {
    if pointer.is_null() {
        return Err(null(T::NAME));
    }
    // SAFETY: the caller's promise.
    match unsafe { pointer.cast::<u32>().read_unaligned() } as usize {
        size if size < T::FIRST_BYTES => Err(Error::argument(format!(
            "{}.size is {size}, under the least there is, {}",
            T::NAME,
            T::FIRST_BYTES
        ))
        .with_hint("set it to the struct's sizeof")),
        size if size > MAX_STRUCT_BYTES => {
            Err(Error::new(PERFEV_REASON_ARGUMENT, libc::E2BIG, format!("{}.size is {size}", T::NAME))
                .with_hint("set it to the struct's sizeof"))
        }
        size => Ok(size),
    }
}

/// A copy of a struct of any release's size; all zeros for NULL.
///
/// # Safety
/// `pointer` is NULL or points to as many bytes as its `size` says.
pub unsafe fn read_struct<T: Growing>(pointer: *const T) -> Result<T> {
    let mut copy = MaybeUninit::<T>::zeroed();
    // SAFETY: the caller's promise covers `bytes`, at most a `T` is copied, and any bytes make a `T`.
    unsafe {
        let bytes = if pointer.is_null() {
            &[]
        } else {
            std::slice::from_raw_parts(pointer.cast::<u8>(), size_of_struct(pointer)?)
        };
        let (known, newer) = bytes.split_at(bytes.len().min(size_of::<T>()));
        if newer.iter().any(|&byte| byte != 0) {
            let message = format!("{} sets members that this release does not know", T::NAME);
            return Err(Error::new(PERFEV_REASON_ARGUMENT, libc::E2BIG, message)
                .with_hint("use a newer libperfev, or leave them 0"));
        }
        copy.as_mut_ptr().cast::<u8>().copy_from_nonoverlapping(known.as_ptr(), known.len());
        Ok(copy.assume_init())
    }
}

/// Fills the caller's struct up to its `size`, with zeros past what we know, and lowers `size` to that.
///
/// # Safety
/// `pointer` is NULL or points to as many writable bytes as its `size` says.
pub unsafe fn write_struct<T: Growing>(pointer: *mut T, make: impl FnOnce() -> Result<T>) -> Result<c_int> {
    // SAFETY: the caller's promise covers `size` bytes, and at most a `T` is copied.
    unsafe {
        let (size, value) = (size_of_struct(pointer)?, make()?);
        pointer.cast::<u8>().write_bytes(0, size);
        pointer.cast::<u8>().copy_from_nonoverlapping((&raw const value).cast(), size.min(size_of::<T>()));
        pointer.cast::<u32>().write_unaligned(size.min(size_of::<T>()) as u32);
    }
    Ok(0)
}

/// Makes an object, and gives the caller its handle, or NULL on failure.
///
/// # Safety
/// `out` is NULL or writable.
pub unsafe fn create<T: Object>(out: *mut *mut T::Handle, make: impl FnOnce() -> Result<T>) -> Result<c_int> {
    // SAFETY: the caller's promise.
    let out = unsafe { out.cast::<MaybeUninit<*mut T::Handle>>().as_mut() }.ok_or_else(|| null("out"))?;
    let out = out.write(std::ptr::null_mut());
    let before = perfev_core::memory::shortages();
    let object = make()?;
    if perfev_core::memory::shortages() != before {
        object.shut_down().ok();
        return Err(Error::no_memory("the library's own tables"));
    }
    *out = handles::insert(object)?;
    Ok(0)
}

/// # Safety
/// `start` is NULL or points to `len` elements that outlive `'a`.
pub unsafe fn array<'a, T>(start: *const T, len: usize, name: &str) -> Result<&'a [T]> {
    check_array(start, len, name)?;
    // SAFETY: the caller's promise, and the checks above.
    Ok(if len == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, len) } })
}

/// # Safety
/// `start` is NULL or points to room for `cap` elements that nothing else uses during `'a`.
#[inline(always)]
pub unsafe fn room<'a, T>(start: *mut T, cap: usize, name: &str) -> Result<&'a mut [MaybeUninit<T>]> {
    check_array(start, cap, name)?;
    // SAFETY: the caller's promise, and the checks above.
    Ok(if cap == 0 { &mut [] } else { unsafe { std::slice::from_raw_parts_mut(start.cast(), cap) } })
}

#[inline(always)]
pub fn is_array<T>(start: *const T, len: usize) -> bool {
    !start.is_null() && start.is_aligned() && len <= isize::MAX as usize / size_of::<T>()
}

#[inline(always)]
fn check_array<T>(start: *const T, len: usize, name: &str) -> Result<()> {
    #[cold]
    fn refusal(name: &str, len: usize) -> Error {
        Error::argument(format!("{name} is NULL or misaligned, or cannot have {len} elements"))
    }
    if len == 0 || is_array(start, len) { Ok(()) } else { Err(refusal(name, len)) }
}

/// # Safety
/// `start` is NULL or a C string that outlives `'a`.
pub unsafe fn optional_bytes<'a>(start: *const c_char, name: &str) -> Result<Option<&'a [u8]>> {
    if start.is_null() {
        return Ok(None);
    }
    // SAFETY: the caller's promise.
    let bytes = unsafe { std::slice::from_raw_parts(start.cast(), libc::strnlen(start, MAX_TEXT_BYTES + 1)) };
    if bytes.len() > MAX_TEXT_BYTES {
        Err(Error::limit(format!("{name} is longer than {MAX_TEXT_BYTES} bytes")))
    } else {
        Ok(Some(bytes))
    }
}

/// # Safety
/// As for [`optional_bytes`].
pub unsafe fn optional_text<'a>(start: *const c_char, name: &str) -> Result<Option<&'a str>> {
    let not_utf8 = |error: std::str::Utf8Error| {
        let at = error.valid_up_to();
        Error::new(PERFEV_REASON_SYNTAX, libc::EINVAL, format!("{name} is not UTF-8 at byte {at}"))
            .at(&(at..at + 1))
    };
    // SAFETY: the caller's promise.
    unsafe { optional_bytes(start, name) }?
        .map(|bytes| std::str::from_utf8(bytes).map_err(not_utf8))
        .transpose()
}

/// # Safety
/// As for [`optional_bytes`].
pub unsafe fn text<'a>(start: *const c_char, name: &str) -> Result<&'a str> {
    // SAFETY: the caller's promise.
    unsafe { optional_text(start, name) }?.ok_or_else(|| null(name))
}

/// # Safety
/// `pointer` is NULL or a valid `perfev_host`.
pub unsafe fn host(pointer: *const perfev_host) -> Result<Host> {
    // SAFETY: the caller's promise.
    let given = unsafe { read_struct(pointer) }?;
    unknown_bits("perfev_host.flags", (given.flags & !PERFEV_HOST_MOBILE_NAMES).into())?;
    let path = |start: *const c_char| {
        // SAFETY: the caller's promise covers the struct's strings.
        unsafe { optional_bytes(start, "a path in perfev_host") }
            .map(|bytes| bytes.map(|bytes| PathBuf::from(OsStr::from_bytes(bytes))))
    };
    let host = Host {
        root: path(given.root)?,
        tracefs: path(given.tracefs)?,
        pmus: path(given.pmus)?,
        flags: given.flags,
    };
    host.check().map(|()| host)
}

/// The options, and their host.
///
/// # Safety
/// `pointer` is NULL or a valid `perfev_opts`.
pub unsafe fn options(pointer: *const perfev_opts) -> Result<(Options, *const perfev_host)> {
    // SAFETY: the caller's promise.
    let perfev_opts {
        size: _,
        scope,
        flags,
        sample,
        period,
        freq,
        branch,
        regs_user,
        regs_intr,
        queue_bytes,
        ring_bytes,
        aux_bytes,
        stack_bytes,
        max_frames,
        latency_ms,
        hold_ms,
        clock,
        n_pids,
        pids,
        cpus,
        cgroup,
        host,
    } = unsafe { read_struct(pointer) }?;
    if n_pids as usize > MAX_PIDS {
        return Err(Error::limit(format!("n_pids is {n_pids}, and there cannot be more than {MAX_PIDS}")));
    }
    if n_pids == 0 && !pids.is_null() {
        return Err(Error::argument("perfev_opts.pids is set, but n_pids is 0")
            .with_hint("set n_pids; to measure the caller, leave pids NULL"));
    }
    // SAFETY: the caller's promise covers what the struct points to.
    let (pids, cpus, cgroup) = unsafe {
        (
            array(pids, n_pids as usize, "pids")?,
            optional_text(cpus, "cpus")?,
            optional_text(cgroup, "cgroup")?,
        )
    };
    let (scope, pids, cpus, cgroup) =
        (Scope::from_abi(scope)?, pids.to_vec(), cpus.map(str::to_owned), cgroup.map(str::to_owned));
    let options = Options {
        scope,
        flags,
        sample,
        period,
        freq,
        branch,
        regs_user,
        regs_intr,
        queue_bytes,
        ring_bytes,
        aux_bytes,
        stack_bytes,
        max_frames,
        latency_ms,
        hold_ms,
        clock,
        pids,
        cpus,
        cgroup,
    };
    Ok((options, host))
}
