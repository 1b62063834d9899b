//! The ids by which an alarm records where it was sent. A channel keeps its id when its address is changed.

use std::cmp::Reverse;

use super::Channel;
use crate::notify::{digest, new_id};

impl Channel {
    pub fn id(&self) -> String {
        self.kept_id.clone().unwrap_or_else(|| self.address_id())
    }

    /// The same for all channels that send to one place.
    pub fn address_id(&self) -> String {
        digest(&self.contact.as_ref().map_or_else(|| self.kind().address(), |name| format!("contact {name}")))
    }

    /// Gives channels the ids of those that they replace. Each argument has a rule's lists of channels. A channel
    /// replaces the one with its address, or else one of its kind and its list whose address is gone. Of several,
    /// it takes the one whose address is most like its own.
    pub fn inherit_ids(mut lists: Vec<&mut Vec<Self>>, old_lists: Vec<&Vec<Self>>) {
        let addresses = Vec::from_iter(lists.iter().flat_map(|list| list.iter().map(Self::address_id)));
        let old = || old_lists.iter().enumerate().flat_map(|(number, list)| list.iter().map(move |it| (number, it)));
        let mut gone = Vec::from_iter(old().filter(|(_, it)| !addresses.contains(&it.address_id())));
        let mut ids = Vec::from_iter(old().map(|(_, it)| (it.address_id(), it.id())));
        for (number, list) in lists.iter_mut().enumerate() {
            for channel in list.iter_mut() {
                let address = channel.address_id();
                let known = ids.iter().find(|(other, _)| *other == address).map(|(_, id)| id.clone());
                let id = match known.or_else(|| channel.take_replaced(number, &mut gone).map(Self::id)) {
                    Some(id) => id,
                    // Another channel once had this address, and still has the id that came from it.
                    None if ids.iter().any(|(_, id)| *id == address) => digest(&new_id(false)),
                    None => address.clone(),
                };
                channel.kept_id = (id != address && channel.contact.is_none()).then(|| id.clone());
                ids.push((address, id));
            }
        }
    }

    /// Removes the channel that this one replaces from `gone`, where each comes with the number of its list.
    fn take_replaced<'a>(&self, list: usize, gone: &mut Vec<(usize, &'a Self)>) -> Option<&'a Self> {
        let candidates = (0..gone.len()).filter(|&i| gone[i].0 == list && gone[i].1.kind_name() == self.kind_name());
        let index = candidates.min_by_key(|&i| Reverse(gone[i].1.likeness(self)))?;
        Some(gone.remove(index).1)
    }

    /// How many characters the two addresses share at their start and at their end.
    fn likeness(&self, other: &Self) -> usize {
        let [one, other] = [self, other].map(|channel| channel.kind().address());
        let is_same = |(a, b): &(char, char)| a == b;
        one.chars().zip(other.chars()).take_while(is_same).count()
            + one.chars().rev().zip(other.chars().rev()).take_while(is_same).count()
    }

    /// Removes the stored id, which users are never shown.
    pub fn hide_id(&mut self) {
        self.kept_id = None;
    }
}
