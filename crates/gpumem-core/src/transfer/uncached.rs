//! Filling pinned memory for the card to read.
//!
//! The card reads bytes that are still in a core's cache several times more slowly than bytes in memory. So on
//! x86-64 they are written with non-temporal stores, which pass the caches by.

/// `to.copy_from_slice(from)`, without leaving `to` in this core's cache.
#[cfg(target_arch = "x86_64")]
pub(super) fn copy(from: &[u8], to: &mut [u8]) {
    const LINE: usize = 64;

    assert_eq!(from.len(), to.len());
    let start = to.as_ptr().align_offset(LINE).min(to.len());
    let end = to.len() - (to.len() - start) % LINE;
    to[..start].copy_from_slice(&from[..start]);
    to[end..].copy_from_slice(&from[end..]);
    if start == end {
        return;
    }
    // A loop of intrinsics would be many times slower than `memcpy` in a debug build.
    // SAFETY: every x86-64 has SSE2. The loop covers `start..end`, which is whole, aligned lines of `to` and lies
    // within `from` too. The fence orders the stores before this thread's next, which may say that the piece is done.
    unsafe {
        std::arch::asm!(
            "2:",
            "movdqu {a}, [{from} + {at}]",
            "movdqu {b}, [{from} + {at} + 16]",
            "movdqu {c}, [{from} + {at} + 32]",
            "movdqu {d}, [{from} + {at} + 48]",
            "movntdq [{to} + {at}], {a}",
            "movntdq [{to} + {at} + 16], {b}",
            "movntdq [{to} + {at} + 32], {c}",
            "movntdq [{to} + {at} + 48], {d}",
            "add {at}, 64",
            "cmp {at}, {end}",
            "jb 2b",
            "sfence",
            from = in(reg) from.as_ptr(),
            to = in(reg) to.as_mut_ptr(),
            at = inout(reg) start => _,
            end = in(reg) end,
            a = out(xmm_reg) _,
            b = out(xmm_reg) _,
            c = out(xmm_reg) _,
            d = out(xmm_reg) _,
            options(nostack),
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub(super) fn copy(from: &[u8], to: &mut [u8]) {
    to.copy_from_slice(from);
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_is_exact_at_any_alignment_and_length() {
        let from = Vec::from_iter((1..=255).cycle().take(300));
        for (start, len) in (0..65).flat_map(|start| (0..230).map(move |len| (start, len))) {
            let mut to = vec![0; 300];
            super::copy(&from[3..][..len], &mut to[start..][..len]);
            assert_eq!(to, [&vec![0; start], &from[3..][..len], &vec![0; 300 - start - len]].concat());
        }
    }
}
