//! A fault ends the host's waits.

use super::*;

#[test]
fn with_that_fault() {
    in_own_process(&[], || {
        let Rig { a, gpu, .. } = &Rig::new()?;
        let ((mut sender, from_host), (to_host, mut receiver)) =
            (channel_to_device(a, 1)?, channel_to_host(a, 1)?);
        let flag = LiveArray::zeros(a, 1)?;
        let trap = kernel::<(FromHost<u32>, ToHost<u32>, Live<u32>)>(gpu, "receive_then_trap")?;
        let running = trap.spawn(one_thread(), (from_host, to_host, &flag))?;
        sender.send(1)?;
        for outcome in [
            receiver.recv().map(drop),
            flag.wait_until(0, |_| false).map(drop),
            flag.store(0, 1),
            sender.send(2),
            running.join(),
        ] {
            fails!(outcome, ErrorKind::Fault { .. });
        }
        Ok(())
    });
}
