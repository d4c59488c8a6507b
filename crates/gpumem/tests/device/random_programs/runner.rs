//! Runs a program's steps, and opens its gates before anything could wait for one.

use std::collections::VecDeque;
use std::thread;
use std::time::Duration;

use gpumem::Module;
use proptest::prelude::*;

use super::program::{Action, Step};
use super::world::World;
use super::{Checked, containers};
use crate::support::Rig;

pub fn run(steps: &[Step]) -> Checked {
    let rig = Rig::new()?;
    let in_use = || {
        rig.gpu
            .memory_stats()
            .map(|of| [of.device, of.mapped, of.unified, of.staging].map(|usage| usage.in_use))
    };
    // A card is shared with earlier tests, and one of those forgets a view.
    let before = in_use()?;
    run_on(&rig, &rig.gpu.load(containers::PTX)?, steps, |_| ())?;
    prop_assert_eq!(in_use()?, before, "memory is still in use");
    Ok(())
}

/// Calls `announce` before each step, and with `None` before the final checks.
pub fn run_on(rig: &Rig, containers: &Module, steps: &[Step], announce: impl Fn(Option<&Step>)) -> Checked {
    let mut runner =
        Runner { rig, world: World::new(rig, containers)?, gates: VecDeque::new(), past: Vec::new() };
    let outcome = steps.iter().enumerate().try_for_each(|(index, step)| {
        announce(Some(step));
        runner.step(step).map_err(|error| TestCaseError::fail(format!("step {index}, {step:?}: {error}")))
    });
    announce(None);
    let released = runner.release_all();
    outcome.and(released)?;
    runner.world.finish()
}

struct Runner<'a> {
    rig: &'a Rig,
    world: World,
    /// Each opens a gate. Oldest first, because a gate's kernel may be queued behind older gates.
    gates: VecDeque<Box<dyn FnOnce() -> gpumem::Result<()> + 'a>>,
    past: Vec<&'a Action>,
}

impl<'a> Runner<'a> {
    fn step(&mut self, step: &'a Step) -> Checked {
        match *step {
            Step::Here(ref action) => self.ready_for(action)?.perform(action),
            Step::OnAnotherThread(ref action) => {
                let world = self.ready_for(action)?;
                thread::scope(|scope| scope.spawn(|| world.perform(action)).join().unwrap())
            }
            Step::Again { back } => match self.past.iter().nth_back(back) {
                Some(&action) => self.ready_for(action)?.perform(action),
                None => Ok(()),
            },
            Step::Hold { stream } => {
                let stream = &self.world.streams[stream];
                let gate = self.rig.hold(stream)?;
                self.gates.push_back(Box::new(|| gate.open()));
                // Asking also records the gate's event now. Streams share the card's queues, so a
                // later one could land behind a younger gate.
                prop_assert!(!stream.is_idle()?, "a held stream is idle");
                Ok(())
            }
            Step::ReleaseOldest => Ok(self.gates.pop_front().map_or(Ok(()), |open| open())?),
            Step::Stall { stream, milliseconds } => {
                Ok(self.rig.stall_for(&self.world.streams[stream], Duration::from_millis(milliseconds))?)
            }
        }
    }

    fn ready_for(&mut self, action: &'a Action) -> Checked<&mut World> {
        if self.world.may_block(action) {
            self.release_all()?;
        }
        self.past.push(action);
        Ok(&mut self.world)
    }

    fn release_all(&mut self) -> Checked {
        Ok(self.gates.drain(..).try_for_each(|open| open())?)
    }
}
