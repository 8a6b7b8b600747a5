//! Functions that HIP and libomptarget link against, for features that the emulator does not have: images,
//! sharing with graphics and storage interfaces, SVM, and HSA 1.0's way to load code. Each says so and fails.

use super::starter;
use crate::status::Status;

macro_rules! unsupported {
    ($($name:ident)*) => {$(
        export! {
            fn $name() {
                starter().client.refuse(&concat!("the emulator does not support ", stringify!($name), "; use a GPU"));
                Err(Status::ERROR)
            }
        }
    )*};
}

unsupported! {
    hsa_amd_coherency_set_type hsa_amd_image_create hsa_amd_interop_map_buffer
    hsa_amd_interop_unmap_buffer hsa_amd_svm_attributes_get hsa_amd_svm_attributes_set
    hsa_amd_svm_prefetch_async hsa_ext_image_create
    hsa_ext_image_create_with_layout hsa_ext_image_data_get_info hsa_ext_image_destroy
    hsa_ext_image_export hsa_ext_image_import hsa_ext_sampler_create hsa_ext_sampler_destroy
    hsa_ext_sampler_create_v2 hsa_amd_agent_set_async_scratch_limit hsa_amd_ais_file_read
    hsa_amd_ais_file_write hsa_amd_portable_export_dmabuf hsa_amd_vmem_retain_alloc_handle
    hsa_code_object_deserialize hsa_code_object_destroy hsa_executable_create
    hsa_executable_load_code_object
}
