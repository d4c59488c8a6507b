//! The schedule and the mailbox under shuttle, against a model of `gpumem/worker.cuh` and of one stream.
//!
//! The caller blocks until it is answered, so shuttle reports a lost wake-up or a missing turn as a deadlock.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use shuttle::rand::{Rng, thread_rng};
use shuttle::sync::{Mutex, mpsc};

use super::mailbox::*;
use super::schedule::{Card, Schedule};
use crate::error::{ErrorKind, Result};
use crate::order::TakesTurns;
use crate::sync::{AtomicBool, AtomicU64, thread};

const SCHEDULES: usize = 1500;
const REQUESTS: u32 = 3;
/// Each message has two words, so that one can be torn.
const MESSAGES: Messages = Messages::Values([8, 8]);

#[repr(align(256))]
struct Aligned([u8; 2048]);

enum Work {
    Turn {
        number: u64,
        polls: usize,
    },
    /// Another operation, which writes the worker's array.
    Write(u32),
}

/// One queue stands for the order that the trackers give to the turns and the writes.
struct Stream {
    queue: Mutex<Option<mpsc::Sender<Work>>>,
    unfinished: AtomicU64,
    is_viewed: AtomicBool,
    /// Whether the caller has had its last response.
    is_over: AtomicBool,
}

struct Model {
    schedule: Arc<Schedule>,
    stream: Arc<Stream>,
    has_seats: bool,
}

impl Stream {
    fn push(&self, work: Work) {
        self.unfinished.fetch_add(1, SeqCst);
        self.queue.lock().unwrap().as_ref().unwrap().send(work).unwrap();
    }
}

impl Card for Model {
    fn launch(&mut self, number: u64, length: Duration) -> Result<()> {
        if self.stream.is_viewed.load(SeqCst) {
            return Err(ErrorKind::Locked.into());
        }
        let is_over = self.stream.is_over.load(SeqCst);
        assert!(!is_over || self.schedule.is_optional(), "a needless turn could be queued behind other work");
        self.stream.push(Work::Turn {
            number,
            polls: if length.is_zero() { 1 } else { thread_rng().gen_range(1..4) },
        });
        Ok(())
    }

    fn has_drained(&self) -> Result<bool> {
        Ok(self.stream.unfinished.load(SeqCst) == 0)
    }

    fn check_room(&self) -> Result<()> {
        Ok(())
    }

    /// The checker has no clock, so a worker goes cold at random.
    fn hold_seat(&mut self, is_wanted: bool) -> bool {
        is_wanted && self.has_seats && thread_rng().gen_bool(0.7)
    }

    fn sleep(&self, most: Option<Duration>) {
        if most.is_some() { thread::yield_now() } else { thread::park() }
    }
}

/// Runs the stream, and gives the requests that were handled. A response is its request and the array's value.
fn run_card(
    schedule: &Schedule,
    stream: &Stream,
    queue: mpsc::Receiver<Work>,
    answered: mpsc::Sender<()>,
) -> Vec<u32> {
    let (words, mut array, mut handled) = (schedule.mailbox.words(), 0, Vec::new());
    for work in queue {
        match work {
            Work::Write(value) => array = value,
            Work::Turn { number, polls } => {
                words[BEGUN].store(number, SeqCst);
                for _ in 0..polls {
                    let tag = (words[RESPONSE].load(SeqCst) >> TAG_SHIFT).wrapping_add(1) << TAG_SHIFT;
                    let [first_turn, one, other] =
                        [FIRST_TURN, REQUEST, REQUEST + 1].map(|at| words[at].load(SeqCst) ^ tag);
                    if first_turn <= number && one.max(other) >> TAG_SHIFT == 0 {
                        assert_eq!(one, other, "the request is torn");
                        handled.push(one as u32);
                        words[RESPONSE].store(tag | one, SeqCst);
                        words[RESPONSE + 1].store(tag | u64::from(array), SeqCst);
                        answered.send(()).unwrap();
                    }
                    if words[DISMISSED].load(SeqCst) >= number {
                        break;
                    }
                }
            }
        }
        stream.unfinished.fetch_sub(1, SeqCst);
    }
    handled
}

fn new_schedule() -> Schedule {
    let mut memory = vec![Aligned([0; 2048])];
    assert!(MESSAGES.mailbox_bytes() <= memory[0].0.len());
    // SAFETY: it is large enough, and moving the vector into the schedule does not move its element.
    let mailbox = unsafe { Mailbox::new(NonNull::new(memory.as_mut_ptr().cast()).unwrap(), MESSAGES) };
    Schedule::new(mailbox, memory)
}

/// Makes calls, each after writing the array if `writes`, while `neighbour` runs on another thread.
fn check(has_seats: bool, writes: bool, neighbour: fn(&Schedule, &Stream)) {
    let scene = move || {
        let ((sender, queue), (answered, answers)) = (mpsc::channel(), mpsc::channel());
        let [is_viewed, is_over] = [false; 2].map(AtomicBool::new);
        let stream = Stream { queue: Mutex::new(Some(sender)), unfinished: 0.into(), is_viewed, is_over };
        let (schedule, stream) = (Arc::new(new_schedule()), Arc::new(stream));
        let both = || (schedule.clone(), stream.clone());
        stream.push(Work::Turn { number: 1, polls: 1 });

        let own = both();
        let card = thread::spawn(move || run_card(&own.0, &own.1, queue, answered));
        let own = both();
        let launcher = thread::spawn(move || {
            own.0.run(
                &mut Model { schedule: own.0.clone(), stream: own.1, has_seats },
                Duration::MAX,
                |error| error,
            )
        });
        let sleeper = launcher.thread().clone();
        schedule.wake_by(move || sleeper.unpark());
        let own = both();
        let neighbour = thread::spawn(move || neighbour(&own.0, &own.1));

        for number in 1..=REQUESTS {
            if writes {
                stream.push(Work::Write(number));
                schedule.dismiss();
            }
            // SAFETY: the request has the right size, and the one before has been answered.
            unsafe { schedule.send(number.into(), bytemuck::bytes_of(&[number; 2])) };
            answers.recv().unwrap();
            assert!(schedule.mailbox.is_answered(number.into()));
            // SAFETY: it has arrived.
            let response = unsafe { schedule.mailbox.response(&mut Short::default()).to_vec() };
            assert_eq!(response, bytemuck::bytes_of(&[number, if writes { number } else { 0 }]));
        }
        stream.is_over.store(true, SeqCst);
        neighbour.join().unwrap();
        schedule.stop();
        launcher.join().unwrap();
        stream.queue.lock().unwrap().take();
        assert_eq!(card.join().unwrap(), Vec::from_iter(1..=REQUESTS));
        assert!(schedule.failure().is_none());
    };
    shuttle::check_random(scene, SCHEDULES);
}

#[test]
fn each_request_is_answered_once_and_whole_as_the_worker_goes_warm_and_cold() {
    check(true, false, |schedule, _| schedule.warm_up());
}

#[test]
fn a_worker_with_no_seat_is_woken_for_every_request() {
    check(false, false, |_, _| {});
}

#[test]
fn a_request_sees_the_write_before_it() {
    [true, false].into_iter().for_each(|has_seats| check(has_seats, true, |_, _| {}));
}

#[test]
fn dismissals_pauses_and_views_lose_no_request() {
    let neighbour = |schedule: &Schedule, stream: &Stream| {
        for _ in 0..2 {
            schedule.pause();
            schedule.dismiss();
            stream.is_viewed.store(true, SeqCst);
            schedule.resume();
            stream.is_viewed.store(false, SeqCst);
        }
    };
    [true, false].into_iter().for_each(|has_seats| check(has_seats, true, neighbour));
}

#[test]
fn a_worker_that_has_stood_aside_comes_back() {
    check(true, true, |schedule, _| {
        for _ in 0..3 {
            if schedule.stand_aside() {
                schedule.come_back();
            }
        }
    });
}

#[test]
fn a_panic_on_the_workers_thread_becomes_its_failure() {
    struct Panicking;
    impl Card for Panicking {
        fn launch(&mut self, _: u64, _: Duration) -> Result<()> {
            std::panic::resume_unwind(Box::new(()))
        }
        fn has_drained(&self) -> Result<bool> {
            Ok(false)
        }
        fn check_room(&self) -> Result<()> {
            Ok(())
        }
        fn hold_seat(&mut self, _: bool) -> bool {
            true
        }
        fn sleep(&self, _: Option<Duration>) {}
    }
    let scene = || {
        let schedule = new_schedule();
        schedule.run(&mut Panicking, Duration::MAX, |error| error);
        assert!(matches!(schedule.failure().map(|error| error.kind()), Some(ErrorKind::WorkerPanicked)));
        assert!(!schedule.stand_aside(), "it still counts as warm");
    };
    shuttle::check_random(scene, 1);
}
