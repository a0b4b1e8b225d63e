//! Call chains from Intel's last branch records, which in call-stack mode hold the calls that have not returned.

use perfev_core::abi::{PERFEV_CONTEXT_USER, PERFEV_MISC_MODE_MASK, PERFEV_MISC_USER, perfev_record};
use perfev_core::error::Result;
use perfev_core::memory;

/// Fills `out` with the kernel's part of `callchain`, and then the user's calls. `calls` is innermost first.
pub fn join(sample: &perfev_record, callchain: &[u64], calls: &[[u64; 3]], out: &mut Vec<u64>) -> Result<()> {
    let marker = callchain.iter().position(|&entry| entry == PERFEV_CONTEXT_USER);
    let in_kernel = &callchain[..marker.unwrap_or(callchain.len())];
    let user_ip = if sample.misc & PERFEV_MISC_MODE_MASK == PERFEV_MISC_USER {
        Some(sample.ip)
    } else {
        // Without a user chain, the target of the last call is at least in the right function.
        marker.and_then(|marker| callchain.get(marker + 1)).or(calls.first().map(|[_, to, _]| to)).copied()
    };
    out.clear();
    memory::reserve(out, in_kernel.len() + calls.len() + 2, "a call chain")?;
    out.extend(in_kernel);
    out.push(PERFEV_CONTEXT_USER);
    out.extend(user_ip);
    // A chain holds return addresses, which lie past their calls.
    out.extend(calls.iter().map(|[from, ..]| from.wrapping_add(1)));
    Ok(())
}
