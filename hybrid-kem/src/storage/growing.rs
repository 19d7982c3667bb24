//! Storage on the heap.

use alloc::boxed::Box;
use alloc::collections::{BTreeMap, BTreeSet, VecDeque, btree_map};
use alloc::vec::Vec;

use super::sealed::Containers;
use super::{IndexKeys, List, Queue, Roots, RowIndex, Scratch, Table};
use crate::provider::sizes::Buffer;
use crate::vault::Vault;
use crate::{Instant, NodeId};

/// Storage that grows and shrinks with its use, up to [`Config::with_limits`](crate::Config::with_limits).
/// Every lookup goes through an ordered index, so none is a scan.
///
/// A peer has at most 16 key sets, and up to 65,536 events wait to be polled.
#[derive(Debug)]
pub enum Growing {}

impl Containers for Growing {
    const MAX_PEERS: u32 = u32::MAX;
    const MAX_HANDSHAKES: u32 = u32::MAX;

    type Peers<T> = Boxes<T, [u8; 0]>;
    type Handshakes<T, B: Buffer> = Boxes<T, B>;
    type Keys<T> = Vec<T>;
    type Events<T> = VecDeque<T>;
    type Cookies<T> = VecDeque<T>;
    type Roots = BTreeMap<[u8; 8], NodeId>;
}

impl Roots for BTreeMap<[u8; 8], NodeId> {
    const EMPTY: Self = Self::new();

    fn holder(&self, root: [u8; 8], _: impl FnOnce() -> Option<NodeId>) -> Option<NodeId> {
        self.get(&root).copied()
    }

    fn set_holder(&mut self, root: [u8; 8], holder: Option<NodeId>) {
        match holder {
            Some(id) => self.insert(root, id),
            None => self.remove(&root),
        };
    }
}

#[allow(unreachable_pub, reason = "named only through the sealed trait")]
pub struct Boxes<T, B: Buffer> {
    rows: Vec<Option<Box<Row<T, B>>>>,
    free: Vec<u32>,
    index: Index,
}

struct Row<T, B: Buffer> {
    id: NodeId,
    keys: IndexKeys,
    value: Vault<T>,
    buffer: Scratch<B>,
}

struct Index {
    /// Keys and their rows, a set for each [`Kind`].
    sets: [BTreeSet<(u64, u32)>; 5],
    hosts: BTreeMap<u64, u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Id,
    Sid,
    Deadline,
    Transmit,
    Work,
}

impl Index {
    fn set(&mut self, kind: Kind) -> &mut BTreeSet<(u64, u32)> {
        &mut self.sets[kind as usize]
    }

    fn first(&self, kind: Kind) -> Option<(u64, u32)> {
        self.sets[kind as usize].first().copied()
    }

    #[inline]
    fn find(&self, kind: Kind, key: u64, from: u32) -> Option<u32> {
        let &(found, row) = self.sets[kind as usize].range((key, from)..).next()?;
        (found == key).then_some(row)
    }

    fn update(&mut self, row: u32, old: &IndexKeys, new: &IndexKeys) {
        let changes = || {
            entries(old)
                .into_iter()
                .zip(entries(new))
                .filter(|(a, b)| a != b)
        };
        // All removals come first, since a replaced session's id moves from one place to the other.
        for (kind, key) in changes().filter_map(|(old, _)| old) {
            self.set(kind).remove(&(key, row));
        }
        for (kind, key) in changes().filter_map(|(_, new)| new) {
            self.set(kind).insert((key, row));
        }
        if old.host != new.host {
            if let Some(btree_map::Entry::Occupied(mut held)) =
                old.host.map(|host| self.hosts.entry(host))
            {
                *held.get_mut() -= 1;
                if *held.get() == 0 {
                    held.remove();
                }
            }
            if let Some(host) = new.host {
                *self.hosts.entry(host).or_default() += 1;
            }
        }
    }
}

fn entries(keys: &IndexKeys) -> [Option<(Kind, u64)>; 5] {
    let [first, second] = keys.sids.map(|sid| Some((Kind::Sid, sid?.into())));
    let deadline = (Kind::Deadline, keys.deadline.as_millis());
    [
        first,
        second,
        (keys.deadline != Instant::NEVER).then_some(deadline),
        keys.transmit.then_some((Kind::Transmit, 0)),
        keys.work.map(|place| (Kind::Work, place.as_millis())),
    ]
}

impl<I: RowIndex, T, B: Buffer> Table<I, T, B> for Boxes<T, B> {
    const EMPTY: Self = Self {
        rows: Vec::new(),
        free: Vec::new(),
        index: Index {
            sets: [const { BTreeSet::new() }; 5],
            hosts: BTreeMap::new(),
        },
    };

    fn insert(&mut self, id: NodeId, value: impl FnOnce() -> T) -> Option<I> {
        let row = self.free.pop().unwrap_or_else(|| {
            self.rows.push(None);
            self.rows.len() as u32 - 1
        });
        *self.rows.get_mut(row as usize)? = Some(Box::new(Row {
            id,
            keys: IndexKeys::NONE,
            value: Vault::new(value()),
            buffer: Scratch(B::ZERO),
        }));
        self.index.set(Kind::Id).insert((id.into(), row));
        Some(I::new(row))
    }

    fn remove(&mut self, row: I) {
        let row = row.get();
        if let Some(removed) = self.rows.get_mut(row as usize).and_then(Option::take) {
            self.index.update(row, &removed.keys, &IndexKeys::NONE);
            self.index.set(Kind::Id).remove(&(removed.id.into(), row));
            self.free.push(row);
        }
    }

    fn get(&self, row: I) -> Option<&T> {
        self.rows.get(row.get() as usize)?.as_ref()?.value.get()
    }

    fn get_mut(&mut self, row: I) -> Option<(&mut T, &mut B)> {
        let Row { value, buffer, .. } = self.rows.get_mut(row.get() as usize)?.as_deref_mut()?;
        Some((value.get_mut()?, &mut buffer.0))
    }

    fn used(&self) -> u32 {
        (self.rows.len() - self.free.len()) as u32
    }

    fn end(&self) -> u32 {
        self.rows.len() as u32
    }

    fn reindex(&mut self, row: I, keys: IndexKeys) {
        if let Some(Some(held)) = self.rows.get_mut(row.get() as usize) {
            self.index.update(row.get(), &held.keys, &keys);
            held.keys = keys;
        }
    }

    fn index_keys(&self, row: I) -> Option<&IndexKeys> {
        Some(&self.rows.get(row.get() as usize)?.as_ref()?.keys)
    }

    #[inline]
    fn find_id(&self, id: NodeId, after: Option<I>) -> Option<I> {
        let from = after.map_or(0, |row| row.get() + 1);
        self.index.find(Kind::Id, id.into(), from).map(I::new)
    }

    #[inline]
    fn find_sid(&self, sid: u32) -> Option<I> {
        self.index.find(Kind::Sid, sid.into(), 0).map(I::new)
    }

    fn first_deadline(&self) -> Option<(Instant, I)> {
        let (millis, row) = self.index.first(Kind::Deadline)?;
        Some((Instant::from_millis(millis), I::new(row)))
    }

    fn first_transmit(&self) -> Option<I> {
        Some(I::new(self.index.first(Kind::Transmit)?.1))
    }

    fn first_work(&self) -> Option<I> {
        Some(I::new(self.index.first(Kind::Work)?.1))
    }

    fn slots_of(&self, host: u64) -> u32 {
        self.index.hosts.get(&host).copied().unwrap_or(0)
    }
}

impl<T> List<T> for Vec<T> {
    const EMPTY: Self = Self::new();

    fn append(&mut self, item: T) -> bool {
        // Each key set costs a forged HELLO one more MAC.
        if self.len() == 16 {
            return false;
        }
        // Grown by hand, since a reallocation would free the old block with keys still in it.
        let mut grown = Vec::with_capacity(self.len() + 1);
        grown.append(self);
        grown.push(item);
        zeroize::Zeroize::zeroize(self.spare_capacity_mut());
        *self = grown;
        true
    }

    fn keep(&mut self, wanted: impl FnMut(&T) -> bool) {
        self.retain(wanted);
    }

    fn items(&self) -> &[T] {
        self
    }

    fn items_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T> Queue<T> for VecDeque<T> {
    const EMPTY: Self = Self::new();

    fn put(&mut self, item: T) -> bool {
        let room = self.len() < 1 << 16;
        if room {
            self.push_back(item);
        }
        room
    }

    fn get(&mut self) -> Option<T> {
        self.pop_front()
    }

    fn is_empty(&self) -> bool {
        self.front().is_none()
    }
}
