//! Pointers from C, checked as far as they can be and copied in or out.

use crate::handles::{self, Object};
use ::perfev_events::host::Host;
use perfev_core::abi::{
    PERFEV_HOST_MOBILE_NAMES, PERFEV_HOST_PFM_NAMES, PERFEV_MAX_SPEC_BYTES, PERFEV_REASON_ARGUMENT,
    PERFEV_REASON_SYNTAX, perfev_command_opts, perfev_host, perfev_limits, perfev_mem, perfev_opts,
    perfev_record, perfev_report_opts, perfev_stats, perfev_times, perfev_value,
};
use perfev_core::error::{Error, Result, unknown_bits};
use perfev_core::memory;
use perfev_sys::SysResult;
use std::ffi::{OsStr, c_char, c_int};
use std::mem::{MaybeUninit, offset_of};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// No struct will grow this large, so a larger size is one that was never set.
const MAX_STRUCT_BYTES: usize = 4096;
const MAX_TEXT_BYTES: usize = PERFEV_MAX_SPEC_BYTES as usize;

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
        // SAFETY: the struct is `repr(C)`, starts with `size`, and has only numbers and pointers that may be NULL.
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
    perfev_report_opts ends with reserved: usize;
    perfev_times ends with system_ns: u64;
    perfev_value ends with reserved: u32;
    perfev_mem ends with block_text: [u8; 16];
}

/// The error for a pointer that must not be NULL.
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

/// A caller's struct that is to be filled in, whose size has been checked.
pub struct OutStruct<T> {
    pointer: *mut T,
    size: usize,
}

impl<T: Growing> OutStruct<T> {
    /// Fails with an errno if the pointer is NULL or its size is wrong. It is async-signal-safe.
    ///
    /// # Safety
    /// `pointer` is NULL or points to as many writable bytes as its `size` says, until this is dropped.
    pub unsafe fn new(pointer: *mut T) -> SysResult<Self> {
        if pointer.is_null() {
            return Err(libc::EINVAL);
        }
        // SAFETY: the caller's promise.
        match unsafe { pointer.cast::<u32>().read_unaligned() } as usize {
            size if size < T::FIRST_BYTES => Err(libc::EINVAL),
            size if size > MAX_STRUCT_BYTES => Err(libc::E2BIG),
            size => Ok(Self { pointer, size }),
        }
    }

    /// Fills it up to its `size`, with zeros past what we know, and lowers `size` to that.
    pub fn write(&self, value: &T) {
        let known = self.size.min(size_of::<T>());
        // SAFETY: the promise of `new` covers `size` bytes, and at most a `T` is copied.
        unsafe {
            self.pointer.cast::<u8>().write_bytes(0, self.size);
            self.pointer.cast::<u8>().copy_from_nonoverlapping(std::ptr::from_ref(value).cast(), known);
            self.pointer.cast::<u32>().write_unaligned(known as u32);
        }
    }
}

/// As [`OutStruct::write`], with an error that says what is wrong with the struct.
///
/// # Safety
/// As for [`OutStruct::new`].
pub unsafe fn write_struct<T: Growing>(pointer: *mut T, make: impl FnOnce() -> Result<T>) -> Result<c_int> {
    // SAFETY: the caller's promise.
    let size = unsafe { size_of_struct(pointer) }?;
    OutStruct { pointer, size }.write(&make()?);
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
    let before = memory::shortages();
    let object = make()?;
    // An object that lives on the allocator's reserve would leave none for later errors.
    if memory::shortages() != before {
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

/// Whether a slice can be made of the pointer and the length.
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
    unknown_bits(
        "perfev_host.flags",
        (given.flags & !(PERFEV_HOST_MOBILE_NAMES | PERFEV_HOST_PFM_NAMES)).into(),
    )?;
    let path = |start: *const c_char| {
        // SAFETY: the caller's promise covers the struct's strings.
        unsafe { optional_bytes(start, "a path in perfev_host") }
            .map(|bytes| bytes.map(|bytes| PathBuf::from(OsStr::from_bytes(bytes))))
    };
    let host = Host {
        root: path(given.root)?,
        tracefs: path(given.tracefs)?,
        pmus: path(given.pmus)?,
        event_tables: path(given.event_tables)?,
        // SAFETY: as above.
        cpu_id: unsafe { optional_text(given.cpu_id, "perfev_host.cpu_id") }?.map(|id| id.trim().to_owned()),
        build_id_dir: path(given.build_id_dir)?,
        flags: given.flags,
    };
    host.check().map(|()| host)
}
