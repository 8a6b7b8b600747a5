; What differs on NVIDIA GPUs: no program counter, no aliases, and strict alignment.
; run: default as CHECK
target triple = "nvptx64-nvidia-cuda"

; CHECK: @table = addrspace(1) externally_initialized global [13 x i32]
; CHECK: @__hipsan_globals = {{.*}} [1 x ptr] [ptr addrspacecast (ptr addrspace(1) @table to ptr)]
; Both masks of the vector's alignment are 15.
; CHECK: @__hipsan_accesses = {{.*}}, i32 16, i32 983055]]
@table = addrspace(1) externally_initialized global [13 x i32] zeroinitializer
@dynamic = external addrspace(3) global [0 x i32], align 4

; CHECK-LABEL: @sized_at_launch(
; CHECK: asm "mov.u32 $0, %dynamic_smem_size;"
; CHECK: @__hipsan_check_object_without_frame(
define ptx_kernel void @sized_at_launch() {
  store i32 1, ptr addrspacecast (ptr addrspace(3) @dynamic to ptr)
  ret void
}

; CHECK-LABEL: @vector(
; CHECK: @__hipsan_check_pointer_without_frame({{.*}}, i32 2)
define ptx_kernel void @vector(ptr %data) {
  store <4 x float> zeroinitializer, ptr %data, align 16
  ret void
}

; CHECK-LABEL: @allocates_and_traps(
; CHECK: call i64 @__asan_malloc_impl(i64 12,
; CHECK: call void @__offload_san_trap_info(i64 0)
; CHECK-NEXT: call void @llvm.trap()
define ptx_kernel void @allocates_and_traps() {
  %block = call ptr @malloc(i64 12)
  call void @llvm.trap()
  unreachable
}

declare ptr @malloc(i64)
