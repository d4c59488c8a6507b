//! What names mean in nested `{ }` scopes.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ptx::instruction::{Op, Register, SCRATCH, Source};

#[derive(Clone)]
pub enum Symbol<'a> {
    Variable(u32),
    Shared(u32),
    Function(usize),
    /// A local variable, or a parameter of a call.
    Frame(Range<usize>),
    KernelParameter(usize),
    Label(usize),
    BranchTargets(Rc<[&'a str]>),
    /// The signature or the possible targets of an indirect call.
    Prototype,
    /// A texture, a surface or a sampler.
    Opaque,
}

/// A branch whose label may be yet to come.
pub struct Jump<'a> {
    pub label: &'a str,
    pub instruction: usize,
    /// Which of an indexed branch's targets it is.
    pub slot: usize,
}

impl Jump<'_> {
    pub fn patch(&self, op: &mut Op, target: usize) {
        match op {
            Op::BranchIndexed { targets, .. } => targets[self.slot] = target,
            _ => *op = Op::Branch(target),
        }
    }
}

#[derive(Default)]
pub struct Scope<'a> {
    pub symbols: FxHashMap<&'a str, Symbol<'a>>,
    pub jumps: Vec<Jump<'a>>,
    /// Where the frame's next variable may go. Sibling scopes reuse the same bytes.
    pub frame_end: usize,
    /// Declarations like `%r<8>`.
    families: FxHashMap<&'a str, usize>,
    /// Registers get their index on first use, since compilers declare many that they never use.
    registers: FxHashMap<&'a str, Option<Register>>,
    /// The names and the families that are predicates.
    predicates: FxHashSet<&'a str>,
}

pub struct Scopes<'a> {
    outer: Vec<Scope<'a>>,
    pub inner: Scope<'a>,
    /// How many the current function has used.
    pub registers: Register,
    /// Which of those are predicates.
    predicates: FxHashSet<Register>,
}

impl<'a> Scopes<'a> {
    pub fn new() -> Self {
        Self { outer: Vec::new(), inner: Scope::default(), registers: 0, predicates: FxHashSet::default() }
    }

    /// Zero outside functions.
    pub fn depth(&self) -> usize {
        self.outer.len()
    }

    pub fn open(&mut self) {
        if self.outer.is_empty() {
            self.registers = SCRATCH + 1;
            self.predicates.clear();
        }
        let scope = Scope { frame_end: self.inner.frame_end, ..Scope::default() };
        self.outer.push(std::mem::replace(&mut self.inner, scope));
    }

    pub fn close(&mut self) -> Scope<'a> {
        std::mem::replace(&mut self.inner, self.outer.pop().unwrap_or_default())
    }

    /// Whether the name was new.
    pub fn declare(&mut self, name: &'a str, symbol: Symbol<'a>) -> bool {
        self.inner.symbols.insert(name, symbol).is_none()
    }

    pub fn declare_registers(&mut self, name: &'a str, family: Option<usize>, is_predicate: bool) {
        self.inner.predicates.extend(is_predicate.then_some(name));
        if let Some(count) = family {
            self.inner.families.insert(name, count);
        } else {
            self.inner.registers.insert(name, None);
        }
    }

    pub fn is_predicate(&self, source: Source) -> bool {
        matches!(source, Source::Register(register) | Source::Not(register) if self.predicates.contains(&register))
    }

    pub fn symbol(&self, name: &str) -> Option<Symbol<'a>> {
        self.outer.iter().chain([&self.inner]).rev().find_map(|scope| scope.symbols.get(name)).cloned()
    }

    pub fn register(&mut self, name: &'a str) -> Option<Register> {
        let (family, number) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        let number = number.parse().unwrap_or(usize::MAX);
        let scope = self.outer.iter_mut().chain([&mut self.inner]).rev().find(|scope| {
            scope.registers.contains_key(name)
                || scope.families.get(family).is_some_and(|&count| number < count)
        })?;
        let is_predicate = [name, family].iter().any(|it| scope.predicates.contains(it));
        Some(*scope.registers.entry(name).or_default().get_or_insert_with(|| {
            self.predicates.extend(is_predicate.then_some(self.registers));
            self.registers += 1;
            self.registers - 1
        }))
    }
}
