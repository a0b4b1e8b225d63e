//! The conversions of the kernel's `printf`.

use super::MAX_TEXT_BYTES;
use super::evaluate::{Payload, Value, narrowed};
use super::syntax::PrintFormat;
pub use perfev_data::file::until_nul;
use std::net::{Ipv4Addr, Ipv6Addr};

const MAX_WIDTH: i64 = 256;

/// Gives the symbol at an address, and the distance from its start.
pub type NameOf<'a> = dyn FnMut(u64) -> Option<(Vec<u8>, u64)> + 'a;

/// Takes the leading bytes that are among those given.
fn take_any<'a>(format: &mut &'a [u8], among: impl Fn(&u8) -> bool) -> &'a [u8] {
    let len = format.iter().position(|byte| !among(byte)).unwrap_or(format.len());
    format.split_off(..len).unwrap_or_default()
}

/// `None` if an argument or a conversion is beyond us.
pub fn put(
    print: &PrintFormat,
    payload: &Payload<'_>,
    name_of: &mut NameOf<'_>,
    out: &mut Vec<u8>,
) -> Option<()> {
    let mut format = print.format.as_slice();
    let mut arguments = print.arguments.iter();
    loop {
        out.extend_from_slice(take_any(&mut format, |&byte| byte != b'%'));
        if format.split_off_first().is_none() || out.len() > MAX_TEXT_BYTES {
            return Some(());
        }
        let flags = take_any(&mut format, |byte| b"-+ #0".contains(byte));
        let mut count = |format: &mut &[u8]| {
            let number = match take_any(format, |byte| byte.is_ascii_digit() || *byte == b'*') {
                b"*" => payload.number(arguments.next()?)?,
                digits => str::from_utf8(digits).ok()?.parse().unwrap_or(0),
            };
            Some(number.clamp(0, MAX_TEXT_BYTES as i64))
        };
        let width = count(&mut format)?.min(MAX_WIDTH) as usize;
        let precision = if take_any(&mut format, |&byte| byte == b'.').is_empty() {
            None
        } else {
            Some(count(&mut format)? as usize)
        };
        let bits = match take_any(&mut format, |byte| b"hlLzZtj".contains(byte)) {
            b"" => 32,
            b"h" => 16,
            b"hh" => 8,
            _ => 64,
        };
        let conversion = *format.split_off_first()?;
        let digits = precision.unwrap_or(0).min(MAX_WIDTH as usize);
        let value =
            if conversion == b'%' { Value::Number(b'%'.into()) } else { payload.value(arguments.next()?)? };
        let (prefix, text) = match (conversion, value) {
            (b'%' | b'c', Value::Number(number)) => {
                ("", Vec::from_iter(Some(number as u8).filter(|&byte| byte != 0)))
            }
            (b's', Value::Bytes(bytes)) => {
                ("", until_nul(&bytes).iter().copied().take(precision.unwrap_or(usize::MAX)).collect())
            }
            (b'p', value) => {
                ("", pointer(take_any(&mut format, u8::is_ascii_alphanumeric), &value, name_of)?)
            }
            // The string is in the kernel's memory.
            (b's', Value::Number(address)) => ("0x", format!("{address:x}").into_bytes()),
            (b'd' | b'i', Value::Number(number)) => {
                let number = narrowed(number, bits, true);
                (
                    if number < 0 { "-" } else { "" },
                    format!("{:0digits$}", number.unsigned_abs()).into_bytes(),
                )
            }
            (_, Value::Number(number)) => {
                let number = narrowed(number, bits, false) as u64;
                let (prefix, text) = match conversion {
                    b'u' => ("", format!("{number:0digits$}")),
                    b'x' => ("0x", format!("{number:0digits$x}")),
                    b'X' => ("0X", format!("{number:0digits$X}")),
                    b'o' => ("0", format!("{number:0digits$o}")),
                    _ => return None,
                };
                (if flags.contains(&b'#') { prefix } else { "" }, text.into_bytes())
            }
            _ => return None,
        };
        let padding = |byte: u8| vec![byte; width.saturating_sub(prefix.len() + text.len())];
        out.extend(match () {
            () if flags.contains(&b'-') => [prefix.as_bytes(), &text, &padding(b' ')].concat(),
            () if flags.contains(&b'0') => [prefix.as_bytes(), &padding(b'0'), &text].concat(),
            () => [&padding(b' '), prefix.as_bytes(), &text].concat(),
        });
    }
}

/// `%p`, with the letters after it.
fn pointer(kind: &[u8], value: &Value<'_>, name_of: &mut NameOf<'_>) -> Option<Vec<u8>> {
    let text = match (kind, value) {
        ([letter @ (b'S' | b's' | b'F' | b'f' | b'B'), ..], &Value::Number(address)) => {
            match name_of(address as u64) {
                Some((name, _)) if letter.is_ascii_lowercase() => return Some(name),
                Some((name, offset)) => return Some([name, format!("+{offset:#x}").into_bytes()].concat()),
                None => format!("{address:#x}"),
            }
        }
        (b"" | b"x" | b"K", Value::Number(address)) => format!("{address:#x}"),
        (b"I4", Value::Bytes(bytes)) => Ipv4Addr::from(*bytes.first_chunk()?).to_string(),
        (b"I6" | b"I6c", Value::Bytes(bytes)) => Ipv6Addr::from(*bytes.first_chunk::<16>()?).to_string(),
        (b"M", Value::Bytes(bytes)) => bytes.first_chunk::<6>()?.map(|byte| format!("{byte:02x}")).join(":"),
        _ => return None,
    };
    Some(text.into_bytes())
}
