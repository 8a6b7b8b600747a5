; Every pass leaves alone what asks to be left alone.
; run: default as CHECK
; run: trap,globals,lds,stack,bounds as CHECK
target triple = "amdgcn-amd-amdhsa"

; CHECK: @unpadded = addrspace(1) global [3 x i32] zeroinitializer, no_sanitize_address
; CHECK: @unlowered = internal addrspace(3) global [3 x i32] poison, no_sanitize_address
; CHECK: @of_exempt_code = internal addrspace(3) global
; CHECK: @of_exempt_access = internal addrspace(3) global
@unpadded = addrspace(1) global [3 x i32] zeroinitializer, no_sanitize_address
@unlowered = internal addrspace(3) global [3 x i32] poison, no_sanitize_address
@of_exempt_code = internal addrspace(3) global [3 x i32] poison
@of_exempt_access = internal addrspace(3) global [3 x i32] poison

; CHECK-LABEL: @whole_function(
; CHECK-NEXT: alloca i8
; CHECK-NEXT: store i32 0, ptr addrspace(5) %local
; CHECK-NEXT: store i32 0, ptr %anywhere
; CHECK-NEXT: store i128 0, ptr addrspace(3) @of_exempt_code
; CHECK-NEXT: call void @llvm.trap(){{$}}
define amdgpu_kernel void @whole_function(ptr %anywhere) disable_sanitizer_instrumentation {
  %local = alloca i8, addrspace(5)
  store i32 0, ptr addrspace(5) %local
  store i32 0, ptr %anywhere
  store i128 0, ptr addrspace(3) @of_exempt_code
  call void @llvm.trap()
  ret void
}

; CHECK-LABEL: @instructions(
; CHECK-NEXT: alloca i8
; CHECK-NEXT: store i32 0, ptr addrspace(5) %local
; CHECK-NEXT: store i32 0, ptr %anywhere
; CHECK-NEXT: store i128 0, ptr addrspace(3) @of_exempt_access
; CHECK-NEXT: call void @llvm.trap(), !nosanitize
define amdgpu_kernel void @instructions(ptr %anywhere) {
  %local = alloca i8, addrspace(5)
  store i32 0, ptr addrspace(5) %local, !nosanitize !{}
  store i32 0, ptr %anywhere, !nosanitize !{}
  store i128 0, ptr addrspace(3) @of_exempt_access, !nosanitize !{}
  call void @llvm.trap(), !nosanitize !{}
  ret void
}

; CHECK-LABEL: @variables(
; CHECK-NEXT: store i128 0, ptr addrspace(1) @unpadded
; CHECK-NEXT: store i128 0, ptr addrspace(3) @unlowered
; CHECK-NEXT: ret void
define amdgpu_kernel void @variables() {
  store i128 0, ptr addrspace(1) @unpadded
  store i128 0, ptr addrspace(3) @unlowered
  ret void
}
