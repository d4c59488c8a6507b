//! Exchanging what is behind an exclusive borrow, while work on it is in flight.

use std::mem::swap;

use super::*;

for_each_kind!(swapped_arrays_and_views_keep_their_own_work, swapped_host_views_go_back_to_their_own_arrays);

fn swapped_arrays_and_views_keep_their_own_work<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, .. } = &Rig::new()?;
    let (mut long, mut short) = (Array::<u32, K>::zeros(a, 1000)?, Array::<u32, K>::zeros(b, 2)?);
    rig.stall(a).and(long.fill(a, 1))?;
    let (mut one, mut other) = (short.slice_mut(..), long.slice_mut(500..));
    swap(&mut one, &mut other);
    one.fill(b, 2).and(other.fill(b, 3))?;
    swap(&mut long, &mut short);
    assert_eq!(long.to_vec()?, [3; 2]);
    drop(long);
    assert_eq!(short.to_vec()?, [[1; 500], [2; 500]].concat());
    Ok(())
}

fn swapped_host_views_go_back_to_their_own_arrays<K: Kind>() -> Result<()> {
    let Rig { a, .. } = &Rig::new()?;
    let (mut x, mut y) = (Array::<u32, K>::zeros(a, 3)?, DeviceArray::<u32>::zeros(a, 1)?);
    let (mut one, mut other) = (x.host_mut()?, y.host_mut()?);
    swap(&mut one, &mut other);
    one.fill(1);
    other.fill(2);
    drop((one, other));
    assert_eq!((x.to_vec()?, y.to_vec()?), (vec![2; 3], vec![1]));
    Ok(())
}

#[test]
fn a_buffer_that_is_replaced_while_it_is_built_keeps_to_its_own_size() -> Result<()> {
    let rig @ Rig { a, b, gpu, .. } = &Rig::new()?;
    let keep_even = kernel::<(In<u32>, Append<u32>)>(gpu, DIGITS_PTX, "keep_even")?;
    let numbers = DeviceArray::filled(a, 100, 2)?;
    let (mut roomy, mut tiny) = (AppendBuffer::new(a, 1000)?, Some(AppendBuffer::new(a, 1)?));
    roomy.build(a, |buffer| {
        if let Some(tiny) = tiny.take() {
            rig.stall(b).and(keep_even.launch(b, 100, (&numbers, &mut *buffer)))?;
            *buffer = tiny;
        }
        keep_even.launch(a, 100, (&numbers, buffer))
    })?;
    assert_eq!(roomy.filled()?.to_vec()?, [2; 100]);
    Ok(())
}
