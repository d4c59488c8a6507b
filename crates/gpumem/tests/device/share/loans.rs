use super::*;

#[test]
fn a_borrowers_call_is_ordered_like_a_launch() -> Result<()> {
    let rig @ Rig { a, b, c, gpu, .. } = &Rig::new()?;
    let other = OtherLibrary::beside(gpu);
    for theirs in [&other.adopted_stream(gpu)?, c] {
        let (mut x, mut y) = (DeviceArray::zeros(a, 100)?, DeviceArray::zeros(a, 200)?);
        rig.stall(a).and(x.fill(a, 3)).and(y.fill(a, 1))?;
        {
            let mut back = y.slice_mut(100..);
            let (from, mut to) = (x.lend(theirs)?, back.lend_mut(theirs)?);
            rig.stall(theirs)?;
            // SAFETY: both have 100 words, and are lent to this stream.
            unsafe { other.copy(theirs.as_raw(), to.as_mut_ptr(), from.as_ptr(), 100) };
            to.end()?;
        }
        x.fill(b, 0)?;
        drop(x);
        assert_eq!(DeviceArray::from_array(b, &y)?.to_vec()?, [[1; 100], [3; 100]].concat());
    }
    Ok(())
}

#[test]
fn a_loan_keeps_out_what_the_compiler_cannot_see() -> Result<()> {
    let Rig { a, b, gpu, .. } = &Rig::new()?;
    let mut x = MappedArray::<u32>::zeros(a, 4)?;
    let overwrite = Graph::record(gpu, |g| g.fill(&mut x, 1))?;
    overwrite.replay(a)?;
    let loans = (x.lend(a)?, x.lend(b)?);
    fails!(overwrite.replay(a), ErrorKind::Locked);
    assert_eq!(*x.host()?, [1; 4]);
    drop(loans);
    overwrite.replay(a)
}

#[test]
fn a_forgotten_loan_keeps_its_memory_locked_and_alive() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::new()?;
    rig.allow_leaks();
    // On a card the leak would be in other tests' statistics, so it is somebody else's memory.
    let (other, (owner, release)) = (OtherLibrary::beside(&rig.gpu), owner());
    // SAFETY: nothing is queued on it.
    let mut x = unsafe { DeviceArray::<u32>::from_raw(a, other.allocate(MemoryKind::Device, 4), 4, owner) }?;
    std::mem::forget(x.slice_mut(2..).lend_mut(a)?);
    fails!(x.to_vec(), ErrorKind::Locked);
    x.slice_mut(..2).fill(a, 1)?;
    drop(x);
    rig.stall(a).and(a.synchronize())?;
    assert!(!release.has_happened());
    Ok(())
}

#[test]
fn a_panic_ends_a_loan_behind_the_borrowers_work() -> Result<()> {
    let rig @ Rig { a, b, gpu, .. } = &Rig::new()?;
    let (other, mut x) = (OtherLibrary::beside(gpu), DeviceArray::<u32>::zeros(a, 4)?);
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let mut loan = x.lend_mut(b).unwrap();
        rig.stall(b).unwrap();
        // SAFETY: it has 4 words, and is lent to this stream.
        unsafe { other.fill(b.as_raw(), loan.as_mut_ptr() as u64, 4, 2) };
        std::panic::resume_unwind(Box::new(()))
    }));
    assert!(outcome.is_err());
    assert_eq!(x.to_vec()?, [2; 4]);
    Ok(())
}
