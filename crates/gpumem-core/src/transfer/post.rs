//! Sending a few bytes of an array to the host as a message, which the host can poll for.

use std::sync::Arc;

use super::{Transfers, launch_on};
use crate::code::Argument;
use crate::error::Result;
use crate::memory::Region;
use crate::order::{Mode, Timeline};

impl Transfers {
    pub(crate) fn post(&self, timeline: &Arc<Timeline>, from: Region, to: Region, tag: u32) -> Result<()> {
        let (bytes, words) = (from.len(), from.len().div_ceil(4));
        assert!((1..=to.len() / 8).contains(&words));
        let (to, from) = (Argument::pointer(to, Mode::Write), Argument::pointer(from, Mode::Read));
        let arguments = [to, from, Argument::value(&bytes), Argument::value(&tag)];
        // SAFETY: it reads that many bytes, and the destination has a word for every four of them.
        unsafe { self.builtin(&mut launch_on(timeline), "post", words, &arguments) }
    }
}
