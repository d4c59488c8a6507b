//! Labels, the report of live allocations, and traces.

use gpumem::live::*;

use super::*;

#[test]
fn the_report_lists_what_is_alive_with_its_labels() -> Result<()> {
    let Rig { a, gpu, .. } = &Rig::new()?;
    let before = gpu.live_allocations()?;
    let added = || {
        Result::<Vec<_>>::Ok(
            gpu.live_allocations()?.into_iter().filter(|live| !before.contains(live)).collect(),
        )
    };
    let (small, large) =
        (DeviceArray::<u8>::zeros(a, 10)?.with_label("small"), MappedArray::<u32>::zeros(a, 10)?);
    drop(small.host()?);
    let lines: Vec<_> = added()?.iter().map(ToString::to_string).collect();
    let [small_at, large_at] = [small.device_address(), large.device_address()];
    assert_eq!(
        lines,
        [
            format!("no label: 40 bytes of Mapped memory at {large_at:#x}"),
            format!("small: 10 bytes of Device memory at {small_at:#x}")
        ]
    );
    assert!(format!("{small:?}").contains("`small`"));

    drop((small, large));
    assert_eq!(added()?, []);
    let heir = DeviceArray::<u8>::zeros(a, 10)?;
    assert_eq!((heir.device_address(), heir.label(), added()?.len()), (small_at, None, 1));
    Ok(())
}

#[test]
fn an_error_names_the_array_that_caused_it() -> Result<()> {
    let Rig { a, add, module, .. } = &Rig::new()?;
    let array = |label| Result::<_>::Ok(MappedArray::<u32>::zeros(a, 4)?.with_label(label));
    let (mut x, mut y, mut z) = (array("x")?, array("y")?, array("z")?);
    let blamed = |outcome: Result<()>| outcome.unwrap_err().label().map(str::to_owned).unwrap_or_default();
    assert_eq!(blamed(x.copy_from_slice(a, &[1])), "x");
    assert_eq!(blamed(x.try_slice(..5).map(drop)), "x");

    // SAFETY: it has this signature, checks every index, and gets one thread.
    let relay = unsafe { module.kernel::<(In<u32>, InOut<u32>, FromHost<u32>, ToHost<u32>)>("relay") }?;
    let ((sender, from_host), (to_host, _receiver)) = (channel_to_device(a, 1)?, channel_to_host(a, 4)?);
    let running = relay.spawn(Shape::grid(1).block(1), (&x, &mut y, from_host, to_host))?;
    assert_eq!(blamed(add.launch(a, 4, (&x, &mut y, 0))), "y");
    assert_eq!(blamed(add.launch(a, 4, (&y, &mut z, 0))), "y");
    assert_eq!(blamed(y.host().map(drop)), "y");
    drop(sender);
    running.join()?;

    std::mem::forget(z.host()?);
    let message = fails!(add.launch(a, 4, (&x, &mut z, 0)), ErrorKind::Locked);
    assert!(message.starts_with("launching `add`: array `z`: "), "{message}");
    Ok(())
}

#[test]
fn allocations_waits_and_deferred_frees_are_traced() {
    // Whether a place is traced is cached for the process.
    in_own_process(&[], || {
        let log = tempfile::NamedTempFile::new().unwrap();
        tracing_subscriber::fmt()
            .with_max_level(tracing::Level::TRACE)
            .with_writer(log.reopen().unwrap())
            .init();
        let rig = Rig::new()?;
        let mut array = MappedArray::<u8>::unfilled(&rig.a, 1234)?.with_label("traced");
        rig.stall(&rig.a).and(array.fill(&rig.a, 1)).and(array.host().map(drop))?;
        drop(array);
        rig.gpu.trim()?;

        let log = std::fs::read_to_string(log).unwrap();
        let mut lines = log.lines();
        for parts in [
            ["new block", "Mapped"],
            ["allocating", "bytes=1234"],
            ["waiting for the GPU", "stream"],
            ["retiring", "traced"],
            ["freeing", "Mapped"],
        ] {
            assert!(lines.any(|line| parts.iter().all(|part| line.contains(part))), "no {parts:?} in {log}");
        }
        Ok(())
    });
}
