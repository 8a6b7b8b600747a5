//! Memory that a call has mapped which the runtime does not know, as a new ROCm may have.

use super::hsa::{self, PointerInfo, SUCCESS};
use crate::session::Session;

/// The kinds of `hsa_amd_pointer_type_t` for memory from elsewhere: locked, graphics and IPC. HSA's
/// own kind includes hipsan's tables and ROCm's structures, to which an access really is wild.
const IMPORTED: [u32; 3] = [2, 3, 4];

/// Whether an address that a kernel took for wild is in such memory. The access was skipped, which is
/// then hipsan's failure and not the program's.
pub(super) fn excuses(session: &mut Session, address: u64) -> bool {
    let mut info = PointerInfo {
        own_size: size_of::<PointerInfo>() as u32,
        ..PointerInfo::default()
    };
    // SAFETY: HSA only looks the address up, and writes no more than the stated size.
    let status = unsafe { hsa::hsa_amd_pointer_info(address, &mut info, 0, 0, 0) };
    let extent = info.base..info.base.saturating_add(info.size);
    if status != SUCCESS || !IMPORTED.contains(&info.kind) || !extent.contains(&address) {
        return false;
    }
    // HSA rounds what the runtime does know up to pages.
    let is_unseen = session
        .objects
        .owners(extent)
        .iter()
        .all(|(_, owner)| owner.is_none());
    if is_unseen {
        session.reporter.error(
            "a kernel used memory that was mapped in a way that hipsan does not know; its accesses \
             were skipped, so the program's results may be wrong",
        );
    }
    is_unseen
}
