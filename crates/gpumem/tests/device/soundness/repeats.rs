//! An operation that repeats its stream's last one looks at no tracker. Nothing may slip in between.

use super::*;

for_each_kind! {
    a_repeat_follows_a_write_on_another_stream,
    a_repeat_follows_a_reader_of_part_of_its_output,
    a_repeat_is_refused_by_a_lease_on_any_stream,
    a_repeat_on_a_recycled_block_is_waited_for,
}

fn a_repeat_follows_a_write_on_another_stream<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, add, .. } = &Rig::new()?;
    let (mut x, mut y) = (Array::<u32, K>::ones(a, 4)?, Array::<u32, K>::zeros(a, 4)?);
    add.launch(a, 4, (&x, &mut y, 1))?;
    rig.stall(b).and(x.fill(b, 10))?;
    add.launch(a, 4, (&x, &mut y, 1))?;
    assert_eq!(y.to_vec()?, [11; 4]);
    Ok(())
}

fn a_repeat_follows_a_reader_of_part_of_its_output<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, .. } = &Rig::new()?;
    let (mut x, mut copy) = (Array::<u32, K>::zeros(a, 4)?, DeviceArray::zeros(b, 2)?);
    x.fill(a, 1)?;
    rig.stall(b).and(copy.copy_from(b, &x.slice(2..)))?;
    x.fill(a, 2)?;
    assert_eq!((copy.to_vec()?, x.to_vec()?), (vec![1; 2], vec![2; 4]));
    Ok(())
}

fn a_repeat_is_refused_by_a_lease_on_any_stream<K: Kind>() -> Result<()> {
    let rig @ Rig { a, b, .. } = &Rig::new()?;
    let mut x = Array::<u32, K>::zeros(a, 4)?;
    for consumer in [a, b] {
        rig.stall(a).and(x.fill(a, 1))?;
        let tensor = x.lease_dlpack(consumer, &[4])?;
        fails!(x.fill(a, 2), ErrorKind::Locked);
        drop(tensor);
        assert_eq!(x.to_vec()?, [1; 4]);
    }
    Ok(())
}

fn a_repeat_on_a_recycled_block_is_waited_for<K: Kind>() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    let mut old = Array::<u32, K>::unfilled(a, 63)?;
    rig.stall(a).and(old.fill(a, 1))?;
    drop(old);
    let mut new = Array::<u32, K>::unfilled(a, 64)?;
    rig.stall(a).and(new.fill(a, 2)).and(new.fill(a, 3))?;
    assert_eq!(*new.host()?, [3; 64]);
    Ok(())
}
