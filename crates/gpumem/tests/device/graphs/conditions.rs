//! Branches and loops that the GPU decides.

use super::*;

fn count_to(module: &Module) -> Result<Kernel<(InOut<u32>, u32, Condition)>> {
    // SAFETY: it has this signature, checks its index, and one thread sets the condition.
    unsafe { module.kernel("count_to") }
}

fn set_to(module: &Module) -> Result<Kernel<(u32, Condition)>> {
    // SAFETY: it has this signature, and one thread sets the condition.
    unsafe { module.kernel("set_to") }
}

#[test]
fn when_tests_the_flag_as_earlier_steps_leave_it() -> Result<()> {
    with_conditions(|Rig { a, gpu, .. }, _| {
        let bump: Bump = kernel(gpu, "bump")?;
        let (mut input, mut flag, mut x) =
            (MappedArray::zeros(a, 1)?, DeviceArray::zeros(a, 1)?, DeviceArray::zeros(a, 1)?);
        let graph = Graph::record(gpu, |g| {
            g.copy(&mut flag, &input)?;
            g.when(&flag, |g| g.launch(&bump, 1, (&mut x, 100)))?;
            g.when(&flag, |_| Ok(()))?;
            g.fill(&mut flag, 1)?;
            g.launch(&bump, 1, (&mut x, 1))
        })?;
        for (value, expected) in [(0, 1), (256, 102), (0, 103)] {
            input.host_mut()?[0] = value;
            graph.replay(a)?;
            assert_eq!(x.to_vec()?, [expected]);
        }
        Ok(())
    })
}

#[test]
fn repeat_while_tests_before_the_first_turn() -> Result<()> {
    with_conditions(|Rig { a, gpu, .. }, _| {
        let (bump, mut left, mut x): (Bump, _, _) =
            (kernel(gpu, "bump")?, DeviceArray::zeros(a, 1)?, DeviceArray::zeros(a, 1)?);
        let graph = Graph::record(gpu, |g| {
            g.repeat_while(&mut left, |g, left| {
                g.launch(&bump, 1, (left, u32::MAX))?;
                g.launch(&bump, 1, (&mut x, 1))
            })
        })?;
        for (turns, expected) in [(0, 0), (1, 1), (7, 8), (0, 8)] {
            left.fill(a, turns).and(graph.replay(a))?;
            assert_eq!(x.to_vec()?, [expected]);
        }
        Ok(())
    })
}

#[test]
fn repeat_takes_at_least_one_turn_in_every_replay() -> Result<()> {
    with_conditions(|Rig { a, gpu, .. }, module| {
        let (count_to, mut count) = (count_to(module)?, DeviceArray::zeros(a, 1)?);
        let graph =
            Graph::record(gpu, |g| g.repeat(|g, again| g.launch(&count_to, 1, (&mut count, 5, again))))?;
        for expected in [5, 6, 7] {
            graph.replay(a)?;
            assert_eq!(count.to_vec()?, [expected]);
        }
        Ok(())
    })
}

#[test]
fn an_inner_loop_starts_afresh_in_each_outer_turn() -> Result<()> {
    with_conditions(|Rig { a, gpu, .. }, module| {
        let (bump, count_to): (Bump, _) = (kernel(gpu, "bump")?, count_to(module)?);
        let (mut left, mut count, mut x) =
            (DeviceArray::filled(a, 1, 3)?, DeviceArray::zeros(a, 1)?, DeviceArray::zeros(a, 1)?);
        let graph = Graph::record(gpu, |g| {
            g.repeat_while(&mut left, |g, left| {
                g.launch(&bump, 1, (&mut *left, u32::MAX))?;
                g.fill(&mut count, 0)?;
                g.repeat(|g, again| {
                    g.launch(&count_to, 1, (&mut count, 4, again))?;
                    g.launch(&bump, 1, (&mut x, 1))?;
                    g.when(left, |g| g.launch(&bump, 1, (&mut x, 100)))
                })
            })
        })?;
        graph.replay(a)?;
        assert_eq!(x.to_vec()?, [812]);
        Ok(())
    })
}

#[test]
fn a_condition_keeps_its_value_and_the_last_step_to_set_it_wins() -> Result<()> {
    with_conditions(|Rig { a, gpu, .. }, module| {
        let (set_to, count_to) = (set_to(module)?, count_to(module)?);
        let (mut queue, mut count) = (DeviceArray::from_slice(a, &[0, 0, 0, 1])?, DeviceArray::zeros(a, 1)?);
        let mut rest = DeviceArray::zeros(a, 3)?;
        let graph = Graph::record(gpu, |g| {
            g.repeat(|g, again| {
                g.copy(&mut rest, &queue.slice(1..))?;
                g.copy(&mut queue.slice_mut(..3), &rest)?;
                g.when(&queue.slice(..1), |g| g.launch(&set_to, 1, (0, again)))
            })?;
            g.repeat(|g, again| {
                g.launch(&count_to, 1, (&mut count, 50, again))?;
                g.launch(&set_to, 1, (0, again))
            })
        })?;
        graph.replay(a)?;
        assert_eq!((queue.to_vec()?, count.to_vec()?), (vec![1; 4], vec![1]));
        Ok(())
    })
}

#[test]
fn a_loop_that_could_not_end_is_refused() -> Result<()> {
    with_conditions(|Rig { a, gpu, .. }, module| {
        let (set_to, mut words) = (set_to(module)?, DeviceArray::ones(a, 2)?);
        let (mut flag, mut other) = words.split_at_mut(1)?;
        let outcomes = [
            Graph::record(gpu, |g| g.repeat_while(&mut flag, |g, flag| g.copy(&mut other, flag))),
            Graph::record(gpu, |g| g.repeat(|g, _| g.fill(&mut other, 0))),
            Graph::record(gpu, |g| g.repeat(|g, again| g.launch(&set_to, 0, (0, again)))),
            Graph::record(gpu, |g| g.repeat(|g, _| g.repeat(|g, inner| g.launch(&set_to, 1, (0, inner))))),
        ];
        for outcome in outcomes {
            assert!(fails!(outcome, ErrorKind::InvalidInput { .. }).contains("could not end"));
        }
        Ok(())
    })
}

#[test]
fn a_condition_of_another_graph_is_refused() -> Result<()> {
    with_conditions(|Rig { gpu, .. }, module| {
        let set_to = set_to(module)?;
        let outcome = Graph::record(gpu, |g| {
            g.repeat(|_, again| Graph::record(gpu, |other| other.launch(&set_to, 1, (0, again))).map(drop))
        });
        assert!(fails!(outcome, ErrorKind::InvalidInput { .. }).contains("another graph"));
        Ok(())
    })
}

#[test]
fn a_body_that_fails_is_left_out_whole() -> Result<()> {
    with_conditions(|Rig { a, gpu, .. }, _| {
        let (flags, mut x) = (DeviceArray::ones(a, 2)?, DeviceArray::<u32>::zeros(a, 3)?);
        let graph = Graph::record(gpu, |g| {
            fails!(g.when(&flags, |g| g.fill(&mut x, 1)), ErrorKind::InvalidInput { .. });
            let half_way =
                g.when(&flags.slice(..1), |g| g.fill(&mut x, 2).and_then(|()| g.copy(&mut x, &flags)));
            fails!(half_way, ErrorKind::LengthMismatch { .. });
            g.fill(&mut x.slice_mut(2..), 3)
        })?;
        graph.replay(a)?;
        assert_eq!(x.to_vec()?, [0, 0, 3]);
        Ok(())
    })
}
