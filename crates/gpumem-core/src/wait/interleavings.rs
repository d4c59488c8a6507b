//! The watcher under shuttle, which reports a lost wake-up as a deadlock.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Waker};

use shuttle::future::block_on;

use super::Watcher;
use crate::error::{ErrorKind, Result};
use crate::sync::{AtomicBool, thread};

const SCHEDULES: usize = 2000;

/// A condition that another thread makes true at some point.
fn soon() -> impl Fn() -> Result<bool> + Clone + Send + Sync + 'static {
    let flag = Arc::new(AtomicBool::new(false));
    let own = flag.clone();
    thread::spawn(move || own.store(true, SeqCst));
    move || Ok(flag.load(SeqCst))
}

#[test]
fn every_future_is_woken_however_often_the_thread_parks() {
    let scene = || {
        let watcher = Arc::new(Watcher::new());
        let tasks = [watcher.clone(), watcher]
            .map(|watcher| thread::spawn(move || (0..2).try_for_each(|_| block_on(watcher.until(soon())))));
        assert!(tasks.into_iter().all(|task| task.join().unwrap().is_ok()));
    };
    shuttle::check_random(scene, SCHEDULES);
}

#[test]
fn a_future_wakes_the_task_that_polled_it_last() {
    let scene = || {
        let watcher = Watcher::new();
        let mut future = pin!(watcher.until(soon()));
        if future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            assert!(block_on(future).is_ok());
        }
    };
    shuttle::check_random(scene, SCHEDULES);
}

#[test]
fn a_prompt_future_does_not_wait_for_a_lap_of_the_slow_ones_and_none_is_forgotten() {
    const SLOW: usize = 1000;
    struct Counts(AtomicUsize);
    impl std::task::Wake for Counts {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
        }
    }
    let scene = || {
        let (watcher, woken) = (Watcher::new(), Arc::new(Counts(0.into())));
        let (probes, are_due) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        let slow = |_| {
            let (probes, are_due) = (probes.clone(), are_due.clone());
            watcher.alarm(&woken.clone().into(), move |_| {
                probes.fetch_add(1, SeqCst);
                are_due.load(SeqCst)
            })
        };
        let _alarms = Vec::from_iter((0..SLOW).map(slow));
        for _ in 0..5 {
            let (before, flag) = (probes.load(SeqCst), Arc::new(Counts(0.into())));
            let _prompt = watcher.alarm(&flag.clone().into(), |_| true);
            while flag.0.load(SeqCst) == 0 {
                thread::yield_now();
            }
            assert!(probes.load(SeqCst) - before < SLOW / 5);
        }
        are_due.store(true, SeqCst);
        while woken.0.load(SeqCst) < SLOW {
            thread::yield_now();
        }
    };
    shuttle::check_random(scene, 3);
}

#[test]
fn a_failure_wakes_its_future() {
    let scene = || {
        let (watcher, has_failed) = (Watcher::new(), soon());
        let is_done = move || if has_failed()? { Err(ErrorKind::KernelEnded.into()) } else { Ok(false) };
        assert!(block_on(watcher.until(is_done)).is_err());
    };
    shuttle::check_random(scene, SCHEDULES);
}

#[test]
fn a_dropped_alarm_holds_nothing_after_the_round() {
    let scene = || {
        let (watcher, held) = (Watcher::new(), Arc::new(AtomicBool::new(false)));
        let own = held.clone();
        let alarm = watcher.alarm(Waker::noop(), move |_| own.load(SeqCst));
        assert!(block_on(watcher.until(soon())).is_ok());
        drop(alarm);
        watcher.finish_round();
        assert_eq!(Arc::strong_count(&held), 1);
    };
    shuttle::check_random(scene, SCHEDULES);
}

#[test]
fn a_waker_that_parks_costs_no_other_future_its_turn() {
    struct Parks;
    impl std::task::Wake for Parks {
        fn wake(self: Arc<Self>) {
            thread::current().unpark();
            thread::park();
        }
    }
    let scene = || {
        let watcher = Watcher::new();
        let _alarm = watcher.alarm(&Arc::new(Parks).into(), |_| true);
        assert!(block_on(watcher.until(soon())).is_ok());
    };
    shuttle::check_random(scene, SCHEDULES);
}
