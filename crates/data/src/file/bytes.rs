//! Little-endian numbers and perf's strings, in and out.

/// Takes fields from the front of a section, never past its end.
#[derive(Clone, Copy)]
pub struct Bytes<'a>(pub &'a [u8]);

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(until_nul(bytes)).into_owned()
}

impl<'a> Bytes<'a> {
    pub fn take(&mut self, len: u64) -> Option<&'a [u8]> {
        self.0.split_off(..usize::try_from(len).ok()?)
    }

    pub fn u32(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.take(4)?.try_into().ok()?))
    }

    pub fn u64(&mut self) -> Option<u64> {
        Some(u64::from_le_bytes(self.take(8)?.try_into().ok()?))
    }

    /// A length, and a padded string of that length.
    pub fn string(&mut self) -> Option<String> {
        let len = self.u32()?;
        self.take(len.into()).map(text)
    }

    pub fn c_string(&mut self) -> Option<String> {
        self.take(until_nul(self.0).len() as u64 + 1).map(text)
    }

    pub fn words(mut self) -> Vec<u64> {
        std::iter::from_fn(|| self.u64()).collect()
    }
}

pub trait Put {
    fn u32(&mut self, value: u32) -> &mut Self;
    fn u64(&mut self, value: u64) -> &mut Self;
    fn bytes(&mut self, bytes: &[u8]) -> &mut Self;
    /// With a NUL, and zeros up to a multiple of 64 bytes.
    fn padded(&mut self, text: &[u8]) -> &mut Self;
    fn string(&mut self, text: &[u8]) -> &mut Self;
}

fn padded_len(text: &[u8]) -> usize {
    (text.len() + 1).next_multiple_of(64)
}

impl Put for Vec<u8> {
    fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_le_bytes())
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }

    fn padded(&mut self, text: &[u8]) -> &mut Self {
        self.bytes(text).bytes(&[0; 64][..padded_len(text) - text.len()])
    }

    fn string(&mut self, text: &[u8]) -> &mut Self {
        self.u32(padded_len(text) as u32).padded(text)
    }
}

/// Builds a section.
pub fn built(build: impl FnOnce(&mut Vec<u8>) -> &mut Vec<u8>) -> Vec<u8> {
    let mut bytes = Vec::new();
    build(&mut bytes);
    bytes
}
