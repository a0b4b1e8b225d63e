//! Parsing a tracepoint's `format` file, which describes the raw data of its samples.

use perfev_core::abi::{
    PERFEV_FIELD_BYTES, PERFEV_FIELD_DYNAMIC, PERFEV_FIELD_RELATIVE, PERFEV_FIELD_SIGNED,
    PERFEV_FIELD_STRING, PERFEV_FIELD_UNSIGNED,
};

/// One field of a tracepoint's raw data.
#[derive(Clone, Debug, PartialEq)]
pub struct TraceField {
    /// Its name, such as `comm`.
    pub name: String,
    /// Its C type, such as `char[16]`.
    pub declaration: String,
    /// Where it starts in the raw data.
    pub offset: u32,
    /// Its size there.
    pub bytes: u32,
    /// `PERFEV_FIELD_UNSIGNED`, `_SIGNED`, `_STRING` or `_BYTES`.
    pub kind: u32,
    /// `PERFEV_FIELD_DYNAMIC` and `PERFEV_FIELD_RELATIVE`.
    pub flags: u32,
}

/// The fields in a tracepoint's `format` file. Lines that are not fields are skipped.
pub fn parse_trace_fields(format: &str) -> Vec<TraceField> {
    format.lines().filter_map(parse_field).collect()
}

/// `field:char comm[16]; offset:8; size:16; signed:0;`
fn parse_field(line: &str) -> Option<TraceField> {
    let value = |key: &str| line.split(';').find_map(|piece| piece.trim().strip_prefix(key));
    let declared = value("field:")?.trim();
    let array_start = match declared.rfind('[') {
        Some(bracket) if declared.ends_with(']') => bracket,
        _ => declared.len(),
    };
    let (type_and_name, array_length) = declared.split_at(array_start);
    let name_start = type_and_name.rfind([' ', '*'])? + 1;
    let (base_type, name) = type_and_name.split_at(name_start);
    let declaration = format!("{}{array_length}", base_type.trim());
    let offset = value("offset:")?.parse().ok()?;
    let bytes = value("size:")?.parse().ok()?;
    let flags = match declaration.split(' ').next() {
        Some("__data_loc") => PERFEV_FIELD_DYNAMIC,
        Some("__rel_loc") => PERFEV_FIELD_DYNAMIC | PERFEV_FIELD_RELATIVE,
        _ => 0,
    };
    let is_integer = flags == 0 && array_length.is_empty() && matches!(bytes, 1 | 2 | 4 | 8);
    let kind = if declaration.contains("char[") && !declaration.contains("unsigned") {
        PERFEV_FIELD_STRING
    } else if !is_integer {
        PERFEV_FIELD_BYTES
    } else if value("signed:") == Some("1") {
        PERFEV_FIELD_SIGNED
    } else {
        PERFEV_FIELD_UNSIGNED
    };
    Some(TraceField { name: name.to_owned(), declaration, offset, bytes, kind, flags })
}
