//! Passes many values to a script as one argument.
//!
//! Each argument of a call costs several allocations here and in Redis, which is more than most scripts spend on it. A
//! script gets the values back, as strings, from `cmsgpack.unpack`. That can return at most 8,000.

use super::Value;

#[derive(Default)]
pub struct Packed {
    bytes: Vec<u8>,
    count: usize,
}

impl Packed {
    pub fn push(&mut self, value: impl AsRef<[u8]>) {
        // Redis's decoder does not know MessagePack's type for bytes, and takes any bytes in a string.
        let value = value.as_ref();
        rmp::encode::write_str_len(&mut self.bytes, value.len() as u32).expect("a vector has room");
        self.bytes.extend_from_slice(value);
        self.count += 1;
    }

    pub fn count(&self) -> usize {
        self.count
    }
}

impl<T: AsRef<[u8]>> Extend<T> for Packed {
    fn extend<I: IntoIterator<Item = T>>(&mut self, values: I) {
        values.into_iter().for_each(|value| self.push(value));
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Packed {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut packed = Self::default();
        packed.extend(values);
        packed
    }
}

impl From<Packed> for Value {
    fn from(packed: Packed) -> Self {
        Self::Bytes(packed.bytes.into())
    }
}
