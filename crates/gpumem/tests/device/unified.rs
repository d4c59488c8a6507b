//! What only unified arrays do.

use crate::support::*;

#[test]
fn prefetching_and_advice_leave_results_alone() -> Result<()> {
    let Rig { a, b, add, .. } = &Rig::new()?;
    let data = random::<u32>(1 << 16);
    let (x, mut y) = (UnifiedArray::from_slice(a, &data)?, UnifiedArray::zeros(a, data.len())?);
    x.advise(.., Advice::ReadMostly(true))?;
    y.advise(.., Advice::PreferredLocation(Some(Location::Device)))?;
    y.advise(100..5000, Advice::AccessedBy(Location::Host, true))?;
    x.prefetch(a, .., Location::Device)?;
    add.launch(b, 1024, (&x, &mut y, 3))?;
    y.prefetch(a, 7.., Location::Host)?;
    y.prefetch(a, 7..7, Location::Host)?;
    for undo in [
        Advice::ReadMostly(false),
        Advice::PreferredLocation(None),
        Advice::AccessedBy(Location::Host, false),
    ] {
        y.advise(.., undo)?;
    }
    assert!(y.host()?.iter().zip(&data).all(|(y, x)| *y == x.wrapping_add(3)));
    fails!(x.prefetch(a, ..=data.len(), Location::Host), ErrorKind::OutOfRange { .. });
    Ok(())
}

#[test]
fn advice_does_not_pass_to_the_next_array() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let advised = UnifiedArray::<u8>::unfilled(a, MIB)?;
    advised.advise(.., Advice::ReadMostly(true))?;
    let address = advised.device_address();
    drop(advised);
    // Where unified arrays are mapped, there was no advice to inherit.
    let is_reused = UnifiedArray::<u8>::unfilled(a, MIB)?.device_address() == address;
    assert_eq!(is_reused, !gpu.info().concurrent_managed_access);
    Ok(())
}
