//! What a program can say, and how often it says it. Any list of steps is valid, so any can shrink.

use std::ops::Range;

use proptest::prelude::*;
use proptest::sample::select;

pub const STREAMS: usize = 3;
/// Few, so that operations often meet on one.
pub const MOST_ARRAYS: usize = 4;
/// They recur, so that blocks are recycled and whole arrays fit each other.
const LENGTHS: &[usize] = &[8, 8, 8, 8, 8, 24, 24, 80, 1, 0];
/// No array has more elements.
pub const LONGEST: usize = 200;
/// Of a growable array. Programs often reach it, because a use of that many is tracked as one of the whole.
pub const MAX_LEN: usize = 80;

#[derive(Debug, Clone)]
pub enum Step {
    Here(Action),
    OnAnotherThread(Action),
    /// Repeats an earlier action, so that a stream sees the same twice with other work in between.
    Again {
        back: usize,
    },
    /// Stops a stream, until a release or an action that may block.
    Hold {
        stream: usize,
    },
    ReleaseOldest,
    /// Delays a stream, so that the actions that block also meet unfinished work.
    Stall {
        stream: usize,
        milliseconds: u64,
    },
}

#[derive(Debug, Clone)]
pub enum Action {
    /// Allocates on one stream and fills on another, which may inherit a block's unfinished uses.
    Allocate {
        memory: Memory,
        len: usize,
        streams: [usize; 2],
        value: u32,
    },
    FromSlice {
        memory: Memory,
        len: usize,
        stream: usize,
        first: u32,
    },
    Pin {
        len: usize,
        first: u32,
    },
    /// Fills one block, and cuts two arrays out of it with a gap between them.
    Parts {
        memory: Memory,
        lens: [usize; 2],
        gap: usize,
        stream: usize,
        value: u32,
    },
    Growable {
        len: usize,
        stream: usize,
        value: u32,
    },
    /// Makes an array that processes can share, sends it over a socket, and keeps the side that receives it.
    Received {
        len: usize,
        streams: [usize; 2],
        value: u32,
    },
    /// Changes one of the growable arrays, if there is any.
    Change {
        array: usize,
        change: Change,
    },
    Drop {
        array: usize,
    },
    Fill {
        to: Place,
        stream: usize,
        value: u32,
    },
    Copy {
        from: Place,
        to: Place,
        stream: usize,
    },
    Launch {
        from: Place,
        to: Place,
        stream: usize,
        k: u32,
        times: u32,
    },
    Pass {
        through: Container,
        from: Place,
        to: Place,
        streams: [usize; 2],
        k: u32,
    },
    Upload {
        to: Place,
        stream: usize,
        first: u32,
    },
    Download {
        from: Place,
    },
    /// Writes a range to a file or a writer, and then reads numbers from `first` up into it.
    SaveAndLoad {
        of: Place,
        is_file: bool,
        first: u32,
    },
    /// Fetches the first element, and waits for it or else abandons it.
    Fetch {
        from: Place,
        stream: usize,
        wait: bool,
    },
    FillHalves {
        of: Place,
        streams: [usize; 2],
        value: u32,
    },
    CopyHalf {
        of: Place,
        stream: usize,
        backwards: bool,
    },
    /// Threads that run at once read one source, and each writes a chunk of its own.
    FanOut {
        from: Place,
        to: Place,
        streams: [usize; 3],
        k: u32,
    },
    /// Reads on the host, and then writes numbers from `write` up, if there is one.
    HostView {
        of: Place,
        poll: bool,
        write: Option<u32>,
    },
    /// Spawns a kernel that waits for the host, and talks to it.
    Relay {
        from: Place,
        to: Place,
        stream: usize,
        k: u32,
    },
    /// Replaces the program's one graph.
    Record {
        nodes: Vec<Node>,
        /// Each comes after the node with its index, or at the end.
        tiles: Vec<TileStep>,
    },
    Replay {
        stream: usize,
    },
    /// Runs the program's one batch, and with `sum` ends in a reduction of what its last step wrote.
    Batch {
        nodes: Vec<Node>,
        stream: usize,
        sum: bool,
    },
    Tiles {
        step: TileStep,
        stream: usize,
    },
    /// Runs the program's one batch.
    BatchOfTiles {
        steps: Vec<TileStep>,
        stream: usize,
    },
    TileOnHost {
        of: Tile,
        how: OnHost,
        stream: usize,
        first: u32,
    },
    ForgetTileView {
        of: Tile,
    },
    /// Sums a range, and waits for that or else abandons it.
    Sum {
        from: Place,
        stream: usize,
        wait: bool,
    },
    ForgetView {
        of: Place,
        mutable: bool,
    },
    ReplaceStream {
        stream: usize,
    },
    Synchronize {
        stream: usize,
    },
    Trim,
}

/// What is done to a growable array. It is kept to [`MAX_LEN`] elements.
#[derive(Debug, Clone, Copy)]
pub enum Change {
    Resize { len: usize, stream: usize, value: u32 },
    ExtendFromSlice { count: usize, stream: usize, first: u32 },
    ExtendFromArray { from: Place, stream: usize },
    Truncate { len: usize, shrink: bool },
}

/// A step of a graph or a batch.
#[derive(Debug, Clone, Copy)]
pub enum Node {
    Fill { to: Place, value: u32 },
    Copy { from: Place, to: Place },
    Launch { from: Place, to: Place, k: u32 },
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Memory {
    Device,
    Mapped,
    Unified,
}

#[derive(Debug, Clone, Copy)]
pub enum Container {
    Queue,
    Pool,
}

/// A range of an array.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    /// Counts round and round the arrays that exist.
    pub array: usize,
    eighths: [usize; 2],
}

/// Part of an array that is seen as rows of `columns`. The first range says which array.
#[derive(Debug, Clone, Copy)]
pub struct Tile {
    pub columns: usize,
    pub ranges: [Place; 2],
    /// Along a row.
    pub step: isize,
    pub is_transposed: bool,
}

/// A copy if there is no `k`, and otherwise a fill with it or a launch that adds it.
#[derive(Debug, Clone, Copy)]
pub struct TileStep {
    pub from: Tile,
    pub to: Tile,
    pub k: Option<u32>,
    pub is_fill: bool,
}

#[derive(Debug, Clone, Copy)]
pub enum OnHost {
    Download,
    Upload,
    View { poll: bool },
}

impl Place {
    pub fn range(self, len: usize) -> Range<usize> {
        let [a, b] = self.eighths.map(|eighths| len * eighths / 8);
        a.min(b)..a.max(b)
    }
}

pub fn steps() -> impl Strategy<Value = Vec<Step>> {
    let opening = prop::collection::vec(allocation().prop_map(Step::Here), 2..=MOST_ARRAYS);
    (opening, prop::collection::vec(step(), 0..100)).prop_map(|(opening, rest)| [opening, rest].concat())
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        60 => action().prop_map(Step::Here),
        12 => action().prop_map(Step::OnAnotherThread),
        12 => (0..3_usize).prop_map(|back| Step::Again { back }),
        13 => stream().prop_map(|stream| Step::Hold { stream }),
        2 => Just(Step::ReleaseOldest),
        1 => stream().prop_map(|stream| Step::Stall { stream, milliseconds: 30 }),
    ]
}

/// Makes a variant of [`Action`] from a strategy for each field.
macro_rules! action {
    ($variant:ident { $($field:ident: $strategy:expr),* }) => {
        ($($strategy,)*).prop_map(|($($field,)*)| Action::$variant { $($field),* })
    };
}

/// Most cannot block, so that a good deal of work piles up behind each gate.
fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        10 => allocation(),
        14 => action!(Change { array: 0..MOST_ARRAYS, change: change() }),
        3 => action!(Drop { array: 0..MOST_ARRAYS }),
        12 => action!(Fill { to: place(), stream: stream(), value: value() }),
        14 => action!(Copy { from: place(), to: place(), stream: stream() }),
        18 => action!(Launch { from: place(), to: place(), stream: stream(), k: value(), times: 1..4_u32 }),
        10 => action!(Pass { through: select(&[Container::Queue, Container::Pool][..]), from: place(), to: place(), streams: [stream(), stream()], k: value() }),
        6 => action!(Upload { to: place(), stream: stream(), first: value() }),
        4 => action!(Download { from: place() }),
        3 => action!(SaveAndLoad { of: place(), is_file: any::<bool>(), first: value() }),
        4 => action!(Fetch { from: place(), stream: stream(), wait: any::<bool>() }),
        4 => action!(FillHalves { of: place(), streams: [stream(), stream()], value: value() }),
        4 => action!(CopyHalf { of: place(), stream: stream(), backwards: any::<bool>() }),
        4 => action!(FanOut { from: place(), to: place(), streams: [stream(), stream(), stream()], k: value() }),
        15 => action!(HostView { of: place(), poll: prop::bool::weighted(0.7), write: prop::option::of(value()) }),
        3 => action!(Relay { from: place(), to: place(), stream: stream(), k: value() }),
        4 => action!(Record { nodes: prop::collection::vec(node(), 0..8), tiles: prop::collection::vec(tile_step(), 0..4) }),
        12 => action!(Replay { stream: stream() }),
        16 => action!(Batch { nodes: batch_nodes(), stream: stream(), sum: prop::bool::weighted(0.2) }),
        3 => action!(Sum { from: place(), stream: stream(), wait: any::<bool>() }),
        30 => action!(Tiles { step: tile_step(), stream: stream() }),
        2 => action!(BatchOfTiles { steps: prop::collection::vec(tile_step(), 2..4), stream: stream() }),
        10 => action!(TileOnHost { of: tile(), how: on_host(), stream: stream(), first: value() }),
        1 => action!(ForgetTileView { of: tile() }),
        1 => action!(ForgetView { of: place(), mutable: any::<bool>() }),
        2 => action!(ReplaceStream { stream: stream() }),
        2 => action!(Synchronize { stream: stream() }),
        1 => Just(Action::Trim),
    ]
}

/// Most are two launches, so that a kept graph is often given other arrays. A few are long enough to be two graphs.
fn batch_nodes() -> impl Strategy<Value = Vec<Node>> {
    let launch = (place(), place(), value()).prop_map(|(from, to, k)| Node::Launch { from, to, k });
    prop_oneof![36 => prop::collection::vec(launch, 2), 12 => prop::collection::vec(node(), 0..6), 1 => prop::collection::vec(node(), 40..60)]
}

fn node() -> impl Strategy<Value = Node> {
    prop_oneof![
        (place(), value()).prop_map(|(to, value)| Node::Fill { to, value }),
        (place(), place()).prop_map(|(from, to)| Node::Copy { from, to }),
        (place(), place(), value()).prop_map(|(from, to, k)| Node::Launch { from, to, k }),
    ]
}

fn allocation() -> impl Strategy<Value = Action> {
    let kinds = if std::env::var_os("GPUMEM_TEST_NO_MANAGED").is_some() { 2 } else { 3 };
    let memory = || select(&[Memory::Mapped, Memory::Device, Memory::Unified][..kinds]);
    prop_oneof![
        6 => action!(Allocate { memory: memory(), len: len(), streams: [stream(), stream()], value: value() }),
        2 => action!(FromSlice { memory: memory(), len: len(), stream: stream(), first: value() }),
        1 => action!(Pin { len: len(), first: value() }),
        2 => action!(Parts { memory: memory(), lens: [len(), len()], gap: 0..3_usize, stream: stream(), value: value() }),
        1 => action!(Received { len: len(), streams: [stream(), stream()], value: value() }),
        3 => action!(Growable { len: len(), stream: stream(), value: value() }),
    ]
}

/// Only an empty array gives up its memory at these sizes, so truncating to nothing is common.
fn change() -> impl Strategy<Value = Change> {
    prop_oneof![
        3 => (len(), stream(), value()).prop_map(|(len, stream, value)| Change::Resize { len, stream, value }),
        1 => (len(), stream(), value()).prop_map(|(count, stream, first)| Change::ExtendFromSlice { count, stream, first }),
        2 => (place(), stream()).prop_map(|(from, stream)| Change::ExtendFromArray { from, stream }),
        3 => (prop_oneof![Just(0), len()], prop::bool::weighted(0.8)).prop_map(|(len, shrink)| Change::Truncate { len, shrink }),
    ]
}

/// A few are of any size, and so need a block of their own, or leave part of a recycled one unused.
fn len() -> impl Strategy<Value = usize> {
    prop_oneof![5 => select(LENGTHS), 1 => 0..LONGEST]
}

/// Half are whole arrays, which are tracked apart from other ranges.
fn place() -> impl Strategy<Value = Place> {
    (0..MOST_ARRAYS, prop_oneof![Just([0, 8]), [0..=8_usize, 0..=8_usize]])
        .prop_map(|(array, eighths)| Place { array, eighths })
}

fn tile() -> impl Strategy<Value = Tile> {
    (
        select(&[4, 4, 4, 2, 3, 8][..]),
        [place(), place()],
        select(&[1, 1, 1, 2, -1, -3][..]),
        prop::bool::weighted(0.2),
    )
        .prop_map(|(columns, ranges, step, is_transposed)| Tile { columns, ranges, step, is_transposed })
}

fn tile_step() -> impl Strategy<Value = TileStep> {
    (tile(), tile(), prop::option::weighted(0.7, value()), any::<bool>())
        .prop_map(|(from, to, k, is_fill)| TileStep { from, to, k, is_fill })
}

fn on_host() -> impl Strategy<Value = OnHost> {
    let [waits, polls] = [false, true].map(|poll| OnHost::View { poll });
    select(vec![OnHost::Download, OnHost::Upload, waits, polls, polls, polls])
}

fn stream() -> Range<usize> {
    0..STREAMS
}

/// Not shrunk, since values that are all the same would hide a wrong order.
fn value() -> impl Strategy<Value = u32> {
    (0..1_000_000_u32).no_shrink()
}
