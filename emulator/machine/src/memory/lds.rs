//! A workgroup's local data share.
//!
//! As in hardware, a load beyond the allocation gives zero and a store there is dropped.

use super::{
    Access, Data, Memory, Space, Window, lane_bytes, set_lane_bytes, update_unshared, with_size,
};
use crate::fault::Step;
use crate::lanes::{FRESH_BYTE, for_each_lane};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Lds {
    bytes: Vec<u8>,
}

impl Lds {
    /// Hardware allocates it in blocks of `granule` bytes.
    pub(crate) fn reset(&mut self, size: u32, granule: u32) {
        self.bytes.clear();
        self.bytes
            .resize(size.next_multiple_of(granule) as usize, FRESH_BYTE);
    }

    #[cfg(test)]
    pub(crate) fn holding(bytes: Vec<u8>) -> Self {
        Self { bytes }
    }

    fn load_sized<const SIZE: usize>(&self, access: Access<'_>, data: &mut Data) {
        let bytes = &self.bytes[..];
        for_each_lane(
            access.lanes,
            #[inline(always)]
            |lane| {
                let offset = access.addresses[lane] as u32 as usize;
                let mut value = [0; SIZE];
                match bytes.get(offset..offset + SIZE) {
                    Some(inside) => value.copy_from_slice(inside),
                    None => value = load_at_edge(bytes, offset),
                }
                set_lane_bytes(data, lane, value);
            },
        );
    }

    fn store_sized<const SIZE: usize>(&mut self, access: Access<'_>, data: &Data) {
        let bytes = &mut self.bytes[..];
        for_each_lane(
            access.lanes,
            #[inline(always)]
            |lane| {
                let offset = access.addresses[lane] as u32 as usize;
                let value = lane_bytes::<SIZE>(data, lane);
                match bytes.get_mut(offset..offset + SIZE) {
                    Some(inside) => inside.copy_from_slice(&value),
                    None => store_at_edge(bytes, offset, value),
                }
            },
        );
    }
}

#[cold]
fn load_at_edge<const SIZE: usize>(bytes: &[u8], offset: usize) -> [u8; SIZE] {
    std::array::from_fn(|index| bytes.get(offset + index).copied().unwrap_or(0))
}

#[cold]
fn store_at_edge<const SIZE: usize>(bytes: &mut [u8], offset: usize, value: [u8; SIZE]) {
    for (byte, new) in bytes.iter_mut().skip(offset).zip(value) {
        *byte = new;
    }
}

impl Memory for Lds {
    const SPACE: Space = Space::Lds;

    /// It starts at 0, or at the aperture if `address` is a flat one.
    #[inline(always)]
    fn window(&mut self, address: u64, _: bool) -> Option<Window<'_>> {
        Some(Window::of_bytes(address >> 32 << 32, &mut self.bytes))
    }

    fn load(&mut self, access: Access<'_>, data: &mut Data) -> Step {
        with_size!(access.size, self.load_sized(access, data));
        Ok(())
    }

    fn store(&mut self, access: Access<'_>, data: &Data) -> Step {
        with_size!(access.size, self.store_sized(access, data));
        Ok(())
    }

    fn update(
        &mut self,
        access: Access<'_>,
        change: &dyn Fn(usize, u64) -> u64,
        old: &mut Data,
    ) -> Step {
        update_unshared(self, access, change, old)
    }
}
