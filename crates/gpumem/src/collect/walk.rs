//! Walks that end, whatever the links say.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use gpumem_core::{Doing, ErrorKind, Result};

use super::host::HostArena;
use super::link::Link;
use crate::array::{Element, until_an_error};

impl<R: Element> HostArena<R> {
    /// The nodes of a list, up to a null link or the first error.
    ///
    /// # Errors
    /// [`BadLink`](crate::ErrorKind::BadLink) for a link that is misaligned or outside the arena, or
    /// [`Cycle`](crate::ErrorKind::Cycle). The walk does not remember the nodes, so it may go round a cycle
    /// up to three times before it notices.
    pub fn list<'a, T: Element>(
        &'a self,
        head: Link<T>,
        mut next: impl FnMut(&'a T) -> Link<T>,
    ) -> impl Iterator<Item = Result<&'a T>> {
        // Brent's method: a landmark that moves up at every power of two is soon inside any cycle.
        let (mut link, mut landmark, mut steps) = (head, Link::NULL, 0_usize);
        until_an_error(move || {
            let Some(node) = self.get(link)? else { return Ok(None) };
            if link == landmark {
                return cycle_through(link);
            }
            steps += 1;
            if steps.is_power_of_two() {
                landmark = link;
            }
            link = next(node);
            Ok(Some(node))
        })
    }

    /// The nodes of a tree with their depths, each before its children, up to the first error.
    ///
    /// Null children are passed over. A node with several parents comes once, under the first.
    ///
    /// # Errors
    /// [`BadLink`](crate::ErrorKind::BadLink) for a link that is misaligned or outside the arena, or
    /// [`Cycle`](crate::ErrorKind::Cycle) if a node is its own descendant.
    pub fn tree<'a, T: Element, Children: IntoIterator<Item = Link<T>>>(
        &'a self,
        root: Link<T>,
        mut children: impl FnMut(&'a T) -> Children,
    ) -> impl Iterator<Item = Result<(usize, &'a T)>> {
        // The ancestors with their remaining children, and the depth of every node that has been seen.
        let (mut root, mut path) = (Some(root), Vec::<(Link<T>, Children::IntoIter)>::new());
        let mut depths = HashMap::new();
        until_an_error(move || {
            while let Some(link) = root.take().or_else(|| next_child(&mut path)) {
                let (Some(node), depth) = (self.get(link)?, path.len()) else { continue };
                match depths.entry(link) {
                    Entry::Vacant(new) => {
                        new.insert(depth);
                        path.push((link, children(node).into_iter()));
                        return Ok(Some((depth, node)));
                    }
                    Entry::Occupied(seen) if path.get(*seen.get()).is_some_and(|above| above.0 == link) => {
                        return cycle_through(link);
                    }
                    Entry::Occupied(_) => {}
                }
            }
            Ok(None)
        })
    }
}

/// Climbs until an ancestor has a child left.
fn next_child<L>(path: &mut Vec<(L, impl Iterator<Item = L>)>) -> Option<L> {
    loop {
        match path.last_mut()?.1.next() {
            None => drop(path.pop()),
            child => return child,
        }
    }
}

fn cycle_through<T, Never>(link: Link<T>) -> Result<Never> {
    Err(ErrorKind::Cycle { offset: link.offset as usize }).doing("following a link")
}
