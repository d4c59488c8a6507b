use super::*;

#[test]
fn a_fault_ends_every_wait_for_a_reply() {
    in_own_process(&[], || {
        let rig = Rig::new()?;
        let (echo, trap) =
            (kernel(&rig.gpu, "echo_u32")?, kernel::<(ReplyTo<u32>,)>(&rig.gpu, "trap_instead")?);
        let (arrived, (reply_to, mut doomed)) = (ask(&echo, &rig.a, 1_u32)?, reply(&rig.a)?);
        assert_eq!(arrived.wait()?, 1);
        rig.stall(&rig.a).and(trap.launch(&rig.a, 1, (reply_to,)))?;
        fails!(pollster::block_on(&mut doomed), ErrorKind::Fault { .. });
        fails!(doomed.wait(), ErrorKind::Fault { .. });
        fails!(arrived.try_wait(), ErrorKind::Fault { .. });
        fails!(Reply::wait_any([&arrived, &doomed]), ErrorKind::Fault { .. });
        fails!(pollster::block_on(rig.a.synchronize_async()), ErrorKind::Fault { .. });
        Ok(())
    });
}

#[test]
fn a_workers_fault_ends_the_call() {
    in_own_process(&[], || {
        let rig = Rig::new()?;
        let (mut service, _flags) = flagged_service(&rig, 2, IDLE_LIMIT)?;
        let message = fails!(service.call(4), ErrorKind::Fault { .. });
        assert!(message.contains("index 4 is out of bounds for length 4"), "{message}");
        fails!(service.send(0), ErrorKind::Fault { .. });
        fails!(service.shutdown(), ErrorKind::Fault { .. });
        Ok(())
    });
}
