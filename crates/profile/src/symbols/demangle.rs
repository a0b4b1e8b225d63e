//! From the names of C++ and Rust symbols to those in their source.

use std::borrow::Cow;

/// Any other name comes back as it is.
pub fn demangle(name: &[u8]) -> Cow<'_, [u8]> {
    // Without this, C's `f` and `g` would be taken for the C++ types `float` and `__float128`.
    let is_mangled = name.starts_with(b"_Z") || name.starts_with(b"_R");
    let demangled = str::from_utf8(name).ok().filter(|_| is_mangled).and_then(demangle_text);
    demangled.map_or(Cow::Borrowed(name), |text| Cow::Owned(text.into_bytes()))
}

#[cfg(feature = "symbols")]
fn demangle_text(name: &str) -> Option<String> {
    use std::fmt::{self, Write};

    /// Refuses text past a limit. A mangled name can refer to its own parts, and so double in length at each step.
    struct Bounded(String);

    impl Write for Bounded {
        fn write_str(&mut self, more: &str) -> fmt::Result {
            const MAX_BYTES: usize = 16 << 10;
            if self.0.len() + more.len() > MAX_BYTES { Err(fmt::Error) } else { self.0.write_str(more) }
        }
    }

    let (mangled, suffix) = name.split_at(name.find('@').unwrap_or(name.len()));
    let mut out = Bounded(String::new());
    match rustc_demangle::try_demangle(mangled) {
        Ok(rust) => write!(out, "{rust:#}"), // without the hash
        Err(_) => cpp_demangle::Symbol::new(mangled).ok()?.structured_demangle(&mut out, &Default::default()),
    }
    .ok()?;
    Some(out.0 + suffix)
}

#[cfg(not(feature = "symbols"))]
fn demangle_text(_name: &str) -> Option<String> {
    None
}

#[cfg(feature = "symbols")]
#[test]
fn only_mangled_names_change() {
    for (name, shown) in [
        ("f", "f"),
        ("_Z", "_Z"),
        ("_ZN1a1bEi", "a::b(int)"),
        ("_ZN1a1bEi@plt", "a::b(int)@plt"),
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
    ] {
        assert_eq!(demangle(name.as_bytes()), shown.as_bytes());
    }
}
