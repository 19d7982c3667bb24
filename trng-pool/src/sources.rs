//! A pool's sources as one list, and the round in which it reads them.

use crate::source::Turn;
use crate::{Error, Noise, Source};

/// The sources of a pool: one [`Source`], an array or slice of them, a tuple of up to four such
/// lists, or `()`. They are numbered from 0 in the order written.
///
/// Their credit adds up, so they must be independent.
pub trait Sources: sealed::List {}

impl<T: sealed::List> Sources for T {}

pub(crate) mod sealed {
    use crate::{Noise, Source};

    pub trait List {
        fn count(&self) -> usize;
        fn at(&self, index: usize) -> Option<&Source<dyn Noise + '_>>;
        fn at_mut(&mut self, index: usize) -> Option<&mut Source<dyn Noise + '_>>;
    }
}

use sealed::List;

impl<N: Noise> List for Source<N> {
    fn count(&self) -> usize {
        1
    }

    fn at(&self, index: usize) -> Option<&Source<dyn Noise + '_>> {
        (index == 0).then_some(self)
    }

    fn at_mut(&mut self, index: usize) -> Option<&mut Source<dyn Noise + '_>> {
        (index == 0).then_some(self)
    }
}

macro_rules! list_for_slice {
    ($list:ty $(, $len:ident)?) => {
        impl<N: Noise $(, const $len: usize)?> List for $list {
            fn count(&self) -> usize {
                self.len()
            }

            fn at(&self, index: usize) -> Option<&Source<dyn Noise + '_>> {
                Some(self.get(index)?)
            }

            fn at_mut(&mut self, index: usize) -> Option<&mut Source<dyn Noise + '_>> {
                Some(self.get_mut(index)?)
            }
        }
    };
}

list_for_slice!([Source<N>; LEN], LEN);
list_for_slice!(&mut [Source<N>]);

macro_rules! list_for_tuple {
    ($($part:ident $field:tt),*) => {
        impl<$($part: List),*> List for ($($part,)*) {
            fn count(&self) -> usize {
                0 $(+ self.$field.count())*
            }

            fn at(&self, _index: usize) -> Option<&Source<dyn Noise + '_>> {
                $(let Some(_index) = _index.checked_sub(self.$field.count()) else {
                    return self.$field.at(_index);
                };)*
                None
            }

            fn at_mut(&mut self, _index: usize) -> Option<&mut Source<dyn Noise + '_>> {
                $(let Some(_index) = _index.checked_sub(self.$field.count()) else {
                    return self.$field.at_mut(_index);
                };)*
                None
            }
        }
    };
}

list_for_tuple!();
list_for_tuple!(A 0, B 1);
list_for_tuple!(A 0, B 1, C 2);
list_for_tuple!(A 0, B 1, C 2, D 3);

pub(crate) fn iter(list: &impl List) -> impl Iterator<Item = &Source<dyn Noise + '_>> {
    (0..list.count()).filter_map(|index| list.at(index))
}

pub(crate) fn for_each(list: &mut impl List, mut action: impl FnMut(&mut Source<dyn Noise + '_>)) {
    for index in 0..list.count() {
        if let Some(source) = list.at_mut(index) {
            action(source);
        }
        // A build for size keeps even a loop of one turn, unless it is told.
        if list.count() == 1 {
            break;
        }
    }
}

/// The error of the first credited source, if `problem` finds one in every credited source. An
/// error that may pass outranks a final one, since the pool as a whole may yet recover.
pub(crate) fn common_error(
    list: &impl List,
    problem: impl Fn(&Source<dyn Noise + '_>) -> Option<Error>,
) -> Option<Error> {
    if list.count() == 1 {
        return list
            .at(0)
            .filter(|source| source.credited)
            .and_then(problem);
    }
    let mut chosen: Option<Error> = None;
    for source in iter(list).filter(|source| source.credited) {
        let error = problem(source)?;
        if chosen.is_none_or(|chosen| chosen.is_final() && !error.is_final()) {
            chosen = Some(error);
        }
    }
    chosen
}

/// Reads up to one window of each source into `sink`, and credits those that pass. Returns whether
/// any source gave samples.
///
/// One-bit sources advance in step, so that their windows cover the same time and can be compared.
/// One that has stalled or failed holds nobody up.
pub(crate) fn round(list: &mut impl List, sink: &mut dyn FnMut(&[u8])) -> bool {
    let (mut progress, mut step_lost, mut waiting) = (false, false, false);
    for_each(list, |source| {
        let turn = source.take_turn(sink);
        progress |= turn == Turn::Samples;
        if is_binary(source) && source.obstacle().is_none() {
            step_lost |= turn == Turn::Fault;
            waiting |= source.monitor.room() > 0;
        }
    });
    if !waiting {
        correlate(list);
    }
    for_each(list, |source| {
        if is_binary(source) && step_lost {
            source.begin_window();
        } else if source.monitor.room() == 0 && !(is_binary(source) && waiting) {
            source.credit_window();
        }
    });
    progress
}

fn is_binary(source: &Source<dyn Noise + '_>) -> bool {
    source.claim().format().is_binary()
}

/// Charges both sources of a correlated pair: whatever locked them may be steering both.
fn correlate(list: &mut impl List) {
    for second in 1..list.count() {
        for first in 0..second {
            let pair = list.at(first).zip(list.at(second));
            let hits = pair.and_then(|(a, b)| a.monitor.cross_hits(&b.monitor));
            for index in [first, second] {
                if let (Some(hits), Some(source)) = (hits, list.at_mut(index)) {
                    source.cross_hits = source.cross_hits.max(hits);
                }
            }
        }
    }
}
