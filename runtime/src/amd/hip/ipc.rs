//! Blocks that processes share. The exporter's red zone travels in the handle, so that the importer
//! knows the size that was asked for.

use hipsan_abi::finding::mix;
use hipsan_host::Space;

use super::real::LIBRARIES;
use super::vendor::Hip;
use crate::amd::mappings::{Purpose, with_purpose};
use crate::copies::{self, Span};
use crate::interpose::{Out, interpose};
use crate::objects::{Block, Kind, Layer, Object, Source};
use crate::process::with_session;
use crate::stack::capture_stack;
use crate::vendor::{Status, Vendor, on_success};

/// `hipIpcMemHandle_t`, which HIP calls opaque.
#[repr(C)]
#[derive(Clone, Copy)]
struct Handle {
    hsa: [u64; 4],
    /// Of the whole allocation.
    size: u64,
    offset_and_owner: [u64; 2],
    /// These two are ours, in bytes that HIP reserves and leaves as they were.
    red_zone: u32,
    seal: u32,
}

impl Handle {
    /// Tells a red zone from whatever lies there in the handle of a program that is not checked.
    fn expected_seal(&self) -> u32 {
        let words = self
            .hsa
            .into_iter()
            .chain([self.size, self.red_zone.into()]);
        words.fold(1, mix) as u32
    }
}

interpose! {
    from LIBRARIES, giving Status;

    fn [hipIpcGetMemHandle](handle: Out<Handle>, address: u64) |call| {
        on_success(copies::checked(&[Span::read(address, 1)], || false, call), || {
            if let Some(plain) = handle.read() {
                handle.set(sealed(plain, address));
            }
        })
    };

    fn [hipIpcOpenMemHandle](address: Out<u64>, handle: Handle, flags: u32) |call| {
        on_success(with_purpose(Purpose::Followed, call), || import(address.get(), &handle))
    };
}

fn sealed(mut handle: Handle, address: u64) -> Handle {
    let red_zone = with_session(|session| {
        let block = session.objects.at(Layer::Exact, address);
        Ok(block.and_then(|(_, block)| handle.size.checked_sub(block.size)?.try_into().ok()))
    });
    handle.red_zone = red_zone.unwrap_or(0);
    handle.seal = handle.expected_seal();
    handle
}

fn import(address: u64, handle: &Handle) {
    let is_sealed = handle.seal == handle.expected_seal();
    let red_zone = if is_sealed { handle.red_zone.into() } else { 0 };
    let block = Block::new(Source::Imported, Space::Device, Hip::current_device());
    let allocated = capture_stack();
    with_session(|session| {
        let mapping = session.objects.at(Layer::Coarse, address);
        // A handle that was opened before has its block already.
        if let Some((_, &Object { base, size, .. })) = mapping
            && session.objects.at(Layer::Exact, base).is_none()
        {
            let red_zone = red_zone.min(size);
            session.add(Object {
                red_zone,
                allocated,
                ..Object::new(base, size - red_zone, Kind::Block(block))
            })?;
        }
        session.publish()
    });
}
