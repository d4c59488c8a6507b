//! Sizes and offsets beyond 32 bits.

use crate::support::*;

#[test]
#[ignore = "needs a card's size"]
fn four_gibibytes_are_right_around_both_boundaries() -> Result<()> {
    const LEN: usize = (1 << 32) + 17;
    let Rig { a, b, .. } = &Rig::new()?;
    let edges = [0, (1 << 31) - 8, (1 << 32) - 8, LEN - 16];
    let mut source = DeviceArray::<u8>::filled(a, LEN, 0xAB)?;
    for edge in edges {
        assert_eq!(source.slice(edge..edge + 16).to_vec()?, [0xAB; 16]);
    }

    // Three bytes have no memset, so this goes through the fill kernel.
    source.cast_mut::<[u8; 3]>()?.fill(a, [1, 2, 3])?;
    let mut on_host = source.try_clone(b)?.to_vec()?;
    for edge in edges {
        assert!((edge..edge + 16).all(|at| on_host[at] == (at % 3 + 1) as u8), "at {edge}");
    }

    for edge in edges {
        fastrand::fill(&mut on_host[edge..edge + 16]);
    }
    source.copy_from_slice(a, &on_host)?;
    for edge in edges {
        assert_eq!(*source.slice(edge..edge + 16).host()?, on_host[edge..edge + 16]);
    }
    Ok(())
}
