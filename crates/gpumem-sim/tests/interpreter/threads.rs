use super::*;

/// What each thread leaves in `%r0`.
fn results(threads: u32, body: &str) -> Vec<u32> {
    run(threads, "", &format!("{body} st.u32 [%mine], %r0;")).unwrap().words(threads as usize)
}

/// Waits for the first word of the output to reach `%r1`, and then adds one to it.
const TAKE_TURNS: &str = "spin: ld.volatile.u32 %r0, [%out]; setp.ne.u32 %p0, %r0, %r1; @%p0 bra spin;
                          red.add.u32 [%out], 1;";

#[test]
fn a_thread_can_spin_on_its_own_warp_or_on_another_block() {
    assert_eq!(run(32, "", &format!("sub.u32 %r1, 31, %t; {TAKE_TURNS}")).unwrap().words(1), [32]);
    let text = module("", &format!("sub.u32 %r1, 7, %ctaid.x; {TAKE_TURNS}"));
    assert_eq!(finish(prepare(&text, 8, 1)).unwrap().words(1), [8]);
}

#[test]
fn blocks_start_only_as_there_is_room() {
    let text =
        module("", "spin: ld.volatile.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, %ctaid.x; @%p0 bra spin;");
    let (launch, mut bus) = prepare(&text, 3, 4);
    let mut grid = Grid::new(Launch { resident_threads: 1, ..launch });
    assert_eq!((grid.run(&mut bus, 10_000).unwrap(), grid.finished_threads()), (Progress::Running, 0));
    bus.memory[0] = 9;
    assert_eq!((grid.run(&mut bus, 10_000).unwrap(), grid.finished_threads()), (Progress::Finished, 12));
}

#[test]
fn the_seed_decides_the_order_of_threads() {
    let order = |seed| {
        let (launch, bus) =
            prepare(&module("", "atom.add.u32 %r0, [%out+128], 1; st.u32 [%mine], %r0;"), 1, 32);
        finish((Launch { seed, ..launch }, bus)).unwrap().words(32)
    };
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
}

#[test]
fn a_grid_that_waits_for_a_sleeper_is_asleep() {
    let (launch, mut bus) =
        prepare(&module("", "setp.eq.u32 %p0, %t, 0; @%p0 nanosleep.u32 500; bar.sync 0;"), 1, 40);
    let mut grid = Grid::new(launch);
    assert_eq!(grid.run(&mut bus, 10_000).unwrap(), Progress::Asleep);
    bus.now = 500;
    assert_eq!(grid.run(&mut bus, 10_000).unwrap(), Progress::Finished);
    assert_eq!(bus.log, ["met 0..40"]);
}

#[test]
fn exited_threads_count_as_arrived() {
    let body = "setp.ge.u32 %p0, %t, 40; @%p0 exit; setp.lt.u32 %p1, %t, 35; bar.red.popc.u32 %r0, 0, %p1;";
    assert_eq!(results(100, body)[..40], [35; 40]);
}

#[test]
fn a_counted_barrier_joins_only_the_warps_that_use_it() {
    let body = "shr.u32 %r0, %t, 5; setp.eq.u32 %p0, %r0, 0; setp.eq.u32 %p1, %r0, 1;
                @%p0 bar.arrive 1, 64; @%p1 bar.sync 1, 64; bar.sync 0;";
    assert_eq!(run(96, "", body).unwrap().log, ["met 0..64", "met 0..96"]);
}

#[test]
fn threads_that_can_never_meet_are_a_deadlock() {
    let body = "setp.lt.u32 %p0, %t, 3;\n@%p0 bar.warp.sync -1;\nbar.sync 0;";
    assert_faults(run(64, "", body), FaultKind::Deadlock, "3 at line 3, 61 at line 4");
    assert_faults(run(2, "", "bar.warp.sync 1;"), FaultKind::Trap, "member mask");
}

#[test]
fn shuffles_stay_in_their_segment() {
    assert_eq!(results(8, "shfl.sync.up.b32 %r0, %t, 1, 0x1c00, -1;"), [0, 0, 1, 2, 4, 4, 5, 6]);
    assert_eq!(results(8, "shfl.sync.down.b32 %r0|%p0, %t, 2, 0x1c1f, -1;"), [2, 3, 2, 3, 6, 7, 6, 7]);
    assert_eq!(results(8, "shfl.sync.idx.b32 %r0, %t, 5, 0x1c1f, -1;"), [1, 1, 1, 1, 5, 5, 5, 5]);
    assert_eq!(results(4, "shfl.sync.bfly.b32 %r0, %t, 1, 31, -1;"), [1, 0, 3, 2]);
}

#[test]
fn votes_matches_and_reductions_see_every_member() {
    assert_eq!(results(4, "setp.lt.u32 %p0, %t, 1; vote.sync.ballot.b32 %r0, !%p0, -1;"), [14; 4]);
    assert_eq!(results(4, "and.b32 %r1, %t, 1; match.any.sync.b32 %r0, %r1, 15;"), [5, 10, 5, 10]);
    assert_eq!(results(4, "redux.sync.add.u32 %r0, %t, 15;"), [6; 4]);
}

#[test]
fn activemask_gathers_the_lanes_on_one_path_but_not_forever() {
    assert_eq!(
        results(4, "setp.lt.u32 %p0, %t, 3; @%p0 activemask.b32 %r0; @!%p0 activemask.b32 %r0;"),
        [7, 7, 7, 8]
    );
    let body = format!("mov.u32 %r1, %t; setp.eq.u32 %p1, %t, 0; @%p1 activemask.b32 %r2; {TAKE_TURNS}");
    assert_eq!(run(2, "", &body).unwrap().words(1), [2]);
}
