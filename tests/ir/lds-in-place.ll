; By default LDS stays where it is, takes no more room, and is compared with constant bounds.
; run: default as CHECK
target triple = "amdgcn-amd-amdhsa"

; CHECK: @tile = internal addrspace(3) global [16384 x i32] poison
; CHECK-NOT: addrspace(3) global [{{[1-9]}}
@tile = internal addrspace(3) global [16384 x i32] poison, align 4
@dynamic = external addrspace(3) global [0 x i32], align 4

; CHECK-LABEL: @fixed(
; CHECK: icmp ult i32 %index, 16384
; CHECK: store i32 1, ptr addrspace(3)
; CHECK: @__hipsan_check_object_uniform_without_frame(i32 1, i32 {{%.*}}, i32 poison, i32 ptrtoint (ptr addrspace(3) @tile to i32), i32 poison,
define amdgpu_kernel void @fixed(i32 %index) {
  %cell = getelementptr i32, ptr addrspace(3) @tile, i32 %index
  store i32 1, ptr addrspace(3) %cell
  ret void
}

; CHECK-LABEL: @provably_inside(
; CHECK-NOT: @__hipsan_
; CHECK: {{^}}}
define amdgpu_kernel void @provably_inside(i32 %any) {
  %index = and i32 %any, 16383
  %cell = getelementptr i32, ptr addrspace(3) @tile, i32 %index
  store i32 1, ptr addrspace(3) %cell
  ret void
}

; CHECK-LABEL: @sized_at_launch(
; CHECK: @llvm.amdgcn.dispatch.ptr()
; CHECK: @__hipsan_check_object_uniform_without_frame(
define amdgpu_kernel void @sized_at_launch() {
  store i32 1, ptr addrspace(3) @dynamic
  ret void
}

; The optimiser stores an address as an integer. The record must still list the variable.
; CHECK-LABEL: @stored_as_integer(
; CHECK: store i32 65536, ptr addrspace(5)
define amdgpu_kernel void @stored_as_integer(ptr addrspace(1) %slot) {
  store i64 ptrtoint (ptr addrspacecast (ptr addrspace(3) @tile to ptr) to i64), ptr addrspace(1) %slot
  %loaded = load volatile ptr, ptr addrspace(1) %slot
  store i32 1, ptr %loaded
  ret void
}
