//! What replies, services and futures ask of the driver.

use std::time::Duration;

use gpumem::live::Requests;
use gpumem::sim::Profile;

use crate::support::*;

fn kernel<S: Signature>(rig: &Rig, name: &str) -> Result<Kernel<S>> {
    // SAFETY: each test gives the kernel's own signature.
    unsafe { rig.gpu.load(include_str!("../device/cuda/decide.ptx"))?.kernel(name) }
}

#[test]
fn a_reply_costs_its_launch_and_nothing_else() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::simulated(Profile::default())?;
    let echo = kernel::<(u32, ReplyTo<u32>)>(rig, "echo_u32")?;
    for round in 0..3 {
        let (reply, mut calls) = rig.simulator().calls_during(|| {
            let (reply_to, reply) = reply(a)?;
            echo.launch(a, 1, (round, reply_to)).map(|()| reply)
        });
        calls.retain(|call| !call.starts_with("cuCtx"));
        assert!(round == 0 || calls == ["cuLaunchKernel"], "{calls:?}");
        a.synchronize()?;
        let (value, calls) = rig.simulator().calls_during(|| reply?.wait());
        assert_eq!((value?, calls), (round, vec![]));
    }
    Ok(())
}

#[test]
fn a_service_launches_nothing_for_a_request() -> Result<()> {
    let rig = &Rig::simulated(Profile::default())?;
    let triple = kernel::<(Requests<u32, u32>,)>(rig, "triple")?;
    let mut service =
        Service::start(&triple, Shape::grid(1).block(1), Duration::from_secs(20), |requests| (requests,))?;
    let (tripled, calls) = rig.simulator().calls_during(|| service.call(5));
    assert_eq!(tripled?, 15);
    assert!(calls.iter().all(|call| !call.contains("Launch") && !call.contains("Mem")), "{calls:?}");
    service.shutdown()
}

#[test]
fn a_display_watchdog_refuses_a_service_unless_it_is_ignored() -> Result<()> {
    let rig = &Rig::simulated(Profile::default().display_watchdog(true))?;
    let triple = kernel::<(Requests<u32, u32>,)>(rig, "triple")?;
    let start =
        || Service::start(&triple, Shape::grid(1).block(1), Duration::from_secs(20), |requests| (requests,));
    fails!(start(), ErrorKind::Watchdog);
    rig.gpu.ignore_watchdog(true);
    assert_eq!(start()?.call(2)?, 6);
    Ok(())
}

#[tokio::test]
async fn nothing_polls_the_driver_once_the_last_future_is_dropped() -> Result<()> {
    let rig @ Rig { a, .. } = &Rig::simulated(Profile::default())?;
    let _hold = rig.simulator().hold(a)?;
    assert!(tokio::time::timeout(Duration::from_millis(5), a.synchronize_async()).await.is_err());
    let calls_in_a_while =
        || rig.simulator().calls_during(|| std::thread::sleep(Duration::from_millis(50))).1;
    // The one poll that may be under way has at most five calls.
    let calls = calls_in_a_while();
    assert!(calls.len() <= 5, "{calls:?}");
    Ok(())
}
