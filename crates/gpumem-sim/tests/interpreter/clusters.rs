use super::*;

const SYNC: &str = "barrier.cluster.arrive; barrier.cluster.wait;";
const WORD: &str = ".shared .align 4 .u32 word;";

/// Runs one cluster at a time.
fn in_clusters(grid: [u32; 3], cluster: [u32; 3], threads: u32, body: &str) -> Result<TestBus, Fault> {
    let (launch, bus) = prepare(&module(WORD, body), 1, threads);
    finish((Launch { grid, cluster: Some(cluster), resident_threads: 1, ..launch }, bus))
}

#[test]
fn each_block_knows_its_place() {
    let read = |register| {
        let body = format!(
            "mad.lo.u32 %r1, %ctaid.y, 4, %ctaid.x; mad.wide.u32 %d0, %r1, 4, %out; st.u32 [%d0], {register};"
        );
        in_clusters([4, 2, 1], [2, 2, 1], 1, &body).unwrap().words(8)
    };
    assert_eq!(read("%cluster_ctarank"), [0, 1, 0, 1, 2, 3, 2, 3]);
    assert_eq!(read("%clusterid.x"), [0, 0, 1, 1, 0, 0, 1, 1]);
    assert_eq!(read("%cluster_ctaid.y"), [0, 0, 0, 0, 1, 1, 1, 1]);
    for (register, value) in [("%nclusterid.y", 1), ("%cluster_nctaid.y", 2), ("%cluster_nctarank", 4)] {
        assert_eq!(read(register), [value; 8]);
    }
}

#[test]
fn blocks_add_to_one_blocks_memory_and_exited_threads_count_as_arrived() {
    let body = format!(
        "setp.ge.u32 %p0, %t, 3; @%p0 exit; st.shared.u32 [word], 0; {SYNC}
         mapa.shared::cluster.u32 %r1, word, 2; red.shared::cluster.add.u32 [%r1], 1; {SYNC}
         ld.shared.u32 %r0, [word]; getctarank.shared::cluster.u32 %r2, %r1; mad.lo.u32 %r0, %r2, 100, %r0;
         mad.wide.u32 %d0, %ctaid.x, 4, %out; st.u32 [%d0], %r0;"
    );
    assert_eq!(in_clusters([6, 1, 1], [3, 1, 1], 5, &body).unwrap().words(6), [200, 200, 209, 200, 200, 209]);
}

#[test]
fn a_misused_cluster_faults() {
    let pair = |body: &str| in_clusters([2, 1, 1], [2, 1, 1], 1, body);
    let read =
        |rank| format!("mapa.shared::cluster.u32 %r1, word, {rank}; ld.shared::cluster.u32 %r0, [%r1];");
    let late = format!("setp.eq.u32 %p0, %cluster_ctarank, 1; @%p0 exit; {SYNC} {}", read(1));
    assert_faults(pair(&late), FaultKind::IllegalAddress, "block 1, which has ended");
    assert_faults(pair(&read(2)), FaultKind::IllegalAddress, "out-of-bounds");
    assert_faults(pair("barrier.cluster.wait;"), FaultKind::Deadlock, "has not arrived");
    assert_faults(pair("barrier.cluster.arrive; barrier.cluster.arrive;"), FaultKind::Trap, "again");
}

#[test]
fn only_a_cooperative_grid_has_a_workspace() {
    let body = "mov.b64 %d0, {%envreg2, %envreg1}; atom.add.u32 %r0, [%d0+4], 1; red.max.u32 [%out], %r0;";
    let (launch, bus) = prepare(&module("", body), 3, 2);
    assert_eq!(finish((Launch { is_cooperative: true, ..launch }, bus)).unwrap().words(1), [5]);
    assert!(run(1, "", body).is_err_and(|fault| fault.kind == FaultKind::IllegalAddress));
}
