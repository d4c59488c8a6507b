//! Runs small kernels against a bus that is one flat array.

mod arithmetic;
mod clusters;
mod memory;
mod parsing;
mod threads;

use std::ops::Range;
use std::sync::Arc;

use gpumem_sim::ptx::*;

const HEADER: &str = ".version 8.0 .target sm_70 .address_size 64";
/// The kernel's argument, and the start of memory.
const OUT: u64 = 0x1_0000;
const VARIABLES: u64 = OUT + 0x4000;
const HEAP: u64 = OUT + 0x8000;

#[derive(Default)]
struct TestBus {
    memory: Vec<u8>,
    now: u64,
    /// Everything but plain loads and stores.
    log: Vec<String>,
}

impl TestBus {
    fn bytes(&mut self, address: u64, length: usize) -> Result<&mut [u8], Fault> {
        let bytes = address
            .checked_sub(OUT)
            .and_then(|start| self.memory.get_mut(start as usize..)?.get_mut(..length));
        bytes.ok_or(Fault { kind: FaultKind::IllegalAddress, message: "outside the test's memory".into() })
    }

    fn words(&self, count: usize) -> Vec<u32> {
        self.memory.as_chunks().0.iter().take(count).map(|&word| u32::from_le_bytes(word)).collect()
    }
}

impl Bus for TestBus {
    fn load(&mut self, access: Access, to: &mut [u8]) -> Result<(), Fault> {
        self.bytes(access.address, to.len()).map(|bytes| to.copy_from_slice(bytes))
    }

    fn store(&mut self, access: Access, from: &[u8]) -> Result<(), Fault> {
        self.log.extend(access.strong.then(|| "strong store".into()));
        self.bytes(access.address, from.len()).map(|bytes| bytes.copy_from_slice(from))
    }

    fn load_run(&mut self, address: u64, _: usize, to: &mut [u8]) -> bool {
        self.bytes(address, to.len()).map(|bytes| to.copy_from_slice(bytes)).is_ok()
    }

    fn store_run(&mut self, address: u64, _: usize, from: &[u8]) -> bool {
        self.bytes(address, from.len()).map(|bytes| bytes.copy_from_slice(from)).is_ok()
    }

    fn is_unwritten(&mut self, _: u64, _: usize) -> bool {
        false
    }

    fn is_hosts(&mut self, _: u64) -> bool {
        false
    }

    fn describe(&mut self, address: u64) -> String {
        format!("offset {} of the output", address - OUT)
    }

    fn fence(&mut self, _: ThreadId, scope: Scope) {
        self.log.push(format!("fence {scope:?}"));
    }

    fn met(&mut self, _: u64, threads: Range<u32>) {
        self.log.push(format!("met {threads:?}"));
    }

    fn malloc(&mut self, bytes: u64) -> u64 {
        self.log.push(format!("malloc {bytes}"));
        HEAP
    }

    fn free(&mut self, address: u64) -> Result<(), Fault> {
        self.log.push(format!("free {address:#x}"));
        Ok(())
    }

    fn set_condition(&mut self, handle: u64, value: bool) -> Result<(), Fault> {
        self.log.push(format!("condition {handle} is {value}"));
        Ok(())
    }

    fn print(&mut self, text: &str) {
        self.log.push(text.into());
    }

    fn nanoseconds(&mut self) -> u64 {
        self.now
    }
}

/// A module whose kernel starts on line 2. `%t` is the thread's index, and `%mine` points to its
/// word of `%out`.
fn module(declarations: &str, body: &str) -> String {
    format!(
        "{HEADER} {declarations} .entry test(.param .u64 out) {{ \
         .reg .pred %p<4>; .reg .b32 %t, %r<8>; .reg .b64 %out, %mine, %d<8>; \
         ld.param.u64 %out, [out]; mov.u32 %t, %tid.x; mad.wide.u32 %mine, %t, 4, %out;\n{body} }}"
    )
}

fn prepare(text: &str, blocks: u32, threads: u32) -> (Launch, TestBus) {
    let program = Arc::new(Program::parse(text).unwrap());
    let addresses: Arc<[u64]> = (VARIABLES..).step_by(256).take(program.variables.len()).collect();
    let mut bus = TestBus { memory: vec![0; 0x1_0000], ..TestBus::default() };
    for (index, &address) in addresses.iter().enumerate() {
        program.initialise(index, &addresses, bus.bytes(address, program.variables[index].size).unwrap());
    }
    let launch = Launch {
        program,
        kernel: 0,
        addresses,
        grid: [blocks, 1, 1],
        block: [threads, 1, 1],
        cluster: None,
        is_cooperative: false,
        dynamic_shared_bytes: 0,
        parameters: OUT.to_le_bytes().into(),
        resident_threads: 2048,
        seed: 1,
        is_checked: false,
        most_steps: u64::MAX,
    };
    (launch, bus)
}

fn finish((launch, mut bus): (Launch, TestBus)) -> Result<TestBus, Fault> {
    assert_eq!(Grid::new(launch).run(&mut bus, 10_000_000)?, Progress::Finished);
    Ok(bus)
}

/// Runs one block.
fn run(threads: u32, declarations: &str, body: &str) -> Result<TestBus, Fault> {
    finish(prepare(&module(declarations, body), 1, threads))
}

#[track_caller]
fn assert_faults(result: Result<TestBus, Fault>, kind: FaultKind, part: &str) {
    let fault = result.err().expect("the kernel should die");
    assert!(fault.kind == kind && fault.message.contains(part), "{fault:?}");
}
