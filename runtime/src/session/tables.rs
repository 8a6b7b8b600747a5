//! Changes the set of objects, and every device's table with it.
//!
//! Each write to a table is a round trip to the device, so an object is described only once it
//! owns an address. The coarse allocation below a `hipMalloc` never is.

use std::ops::Range;

use anyhow::Result;

use super::Session;
use crate::device::Device;
use crate::objects::{Few, Layer, Life, Object, ObjectId, Objects, Source};

impl Session {
    /// Makes `object` legal on every device.
    pub(crate) fn add(&mut self, object: Object) -> Result<ObjectId> {
        let id = self.add_unpublished(object)?;
        self.publish()?;
        Ok(id)
    }

    /// The same, but the devices only learn of it with the next change or launch.
    pub(crate) fn add_unpublished(&mut self, object: Object) -> Result<ObjectId> {
        for stale in self.objects.displaced_by(&object) {
            self.remove(stale)?;
        }
        self.unpublished.push(object.extent());
        Ok(self.objects.insert(object))
    }

    /// Forgets an object. Memory that is given back takes the objects in it along.
    pub(crate) fn remove(&mut self, id: ObjectId) -> Result<()> {
        // A record names its object by an address that may soon be another's.
        self.drain(false)?;
        let Some(object) = self.objects.remove(id) else {
            return Ok(());
        };
        let inside = self.objects.resting_on(&object);
        let mut gone = self.take_all(inside);
        gone.push((id, object));
        self.forget(gone)
    }

    pub(crate) fn remove_within(&mut self, layer: Layer, range: Range<u64>) -> Result<()> {
        let ids = self.objects.within(layer, range);
        ids.into_iter().try_for_each(|id| self.remove(id))
    }

    /// Puts new objects in the place of old ones, and leaves those above them. An address that is
    /// in both is never without an owner, so kernels may be running.
    pub(crate) fn replace(
        &mut self,
        old: impl IntoIterator<Item = ObjectId>,
        new: Vec<Object>,
    ) -> Result<()> {
        self.drain(false)?;
        let gone = self.take_all(old);
        for object in new {
            self.add_unpublished(object)?;
        }
        self.forget(gone)
    }

    /// Tells every device that a block has been freed, or is live again. Marks in it end, but for
    /// those with names: they are freed with it, so that a later use is told by that name.
    pub(crate) fn set_life(&mut self, id: ObjectId, life: Life) -> Result<()> {
        // What happened while the block was live must not be told with the stack that freed it.
        self.drain(false)?;
        let Some(object) = self.objects.get(id) else {
            return Ok(());
        };
        let extent = object.extent();
        let stays = |mark: &ObjectId| {
            let is_named = |it: &Object| it.name.is_some() && it.source() == Some(Source::Marked);
            matches!(life, Life::Freed(_)) && self.objects.get(*mark).is_some_and(is_named)
        };
        let (mut changed, ended): (Few<_>, _) =
            self.objects.resting_on(object).into_iter().partition(stays);
        let gone = self.take_all(ended);
        self.forget(gone)?;
        changed.push(id);
        for &id in &changed {
            self.objects.set_life(id, life.clone());
        }
        self.withdraw_bounds(&[extent])?;
        for device in self.devices.values_mut() {
            changed
                .iter()
                .try_for_each(|&id| describe(&self.objects, device, id))?;
        }
        Ok(())
    }

    /// What the table takes of a device's memory. All are about the same size.
    pub(crate) fn table_bytes(&self) -> u64 {
        let sizes = self.devices.values().map(|device| device.table.bytes());
        sizes.max().unwrap_or(0)
    }

    /// Brings the tables up to date.
    pub(crate) fn publish(&mut self) -> Result<()> {
        let mut ranges = std::mem::take(&mut self.unpublished);
        if ranges.is_empty() {
            return Ok(());
        }
        ranges.dedup();
        self.withdraw_bounds(&ranges)?;
        for device in self.devices.values_mut() {
            for range in &ranges {
                assign(&self.objects, device, range.clone())?;
            }
        }
        Ok(())
    }

    /// Takes back the answers and the seeds that no longer hold, now that the objects at these addresses have changed.
    fn withdraw_bounds(&mut self, changed: &[Range<u64>]) -> Result<()> {
        #[cfg(not(feature = "cuda"))]
        self.answered.take_back(changed, |given| {
            let module = self.modules.get(given.module as usize);
            let binding = module.and_then(|it| it.binding()).unwrap_or_default();
            let (old, new) = (&given.bounds, self.objects.bounds(given.pointer, &binding));
            new.grounds == old.grounds
                && new.addresses.start <= old.addresses.start
                && old.addresses.end <= new.addresses.end
        });
        #[cfg(feature = "cuda")]
        for device in self.devices.values_mut() {
            let binding = device.binding(0, &self.options);
            for range in changed {
                let bounds = |pointer| self.objects.bounds(pointer, &binding);
                device.directory.take_back(&*device.memory, range, bounds)?;
            }
        }
        for Device { table, memory, .. } in self.devices.values_mut() {
            for range in changed {
                table.weed(&**memory, range.clone(), |it| self.objects.room(it))?;
            }
        }
        Ok(())
    }

    fn take_all(&mut self, ids: impl IntoIterator<Item = ObjectId>) -> Few<(ObjectId, Object)> {
        let take = |id| Some((id, self.objects.remove(id)?));
        ids.into_iter().filter_map(take).collect()
    }

    fn forget(&mut self, gone: Few<(ObjectId, Object)>) -> Result<()> {
        let extents = gone.iter().map(|(_, object)| object.extent());
        self.unpublished.extend(extents);
        self.publish()?;
        for device in self.devices.values_mut() {
            for (id, object) in &gone {
                device.table.forget(&*device.memory, *id, object.base)?;
            }
        }
        Ok(())
    }
}

/// Writes the owners of these addresses to one device's table.
pub(super) fn assign(objects: &Objects, device: &mut Device, range: Range<u64>) -> Result<()> {
    for (part, owner) in objects.owners(range) {
        if let Some(id) = owner.filter(|&id| !device.table.knows(id)) {
            describe(objects, device, id)?;
        }
        device.table.assign(&*device.memory, part, owner)?;
    }
    Ok(())
}

fn describe(objects: &Objects, device: &mut Device, id: ObjectId) -> Result<()> {
    let Some(record) = objects.get(id).map(Object::record) else {
        return Ok(());
    };
    device.table.describe(&*device.memory, id, record)?;
    if objects.owner(record.base) == Some(id) {
        device.table.cache_start(&*device.memory, id, record)?;
    }
    Ok(())
}
