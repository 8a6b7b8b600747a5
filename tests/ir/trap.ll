; Each trap is directly preceded by the report of its program counter, whatever follows it.
; run: trap as CHECK
; run: default as CHECK
target triple = "amdgcn-amd-amdhsa"

; CHECK-LABEL: @then_returns(
; CHECK:      [[PC:%.*]] = call i64 @llvm.amdgcn.s.getpc()
; CHECK-NEXT: call void @__offload_san_trap_info(i64 [[PC]]) [[APART:#[0-9]+]]
; CHECK-NEXT: call void @llvm.trap()
; CHECK-NEXT: ret void
define amdgpu_kernel void @then_returns() {
  call void @llvm.trap()
  ret void
}

; CHECK-LABEL: @in_two_branches(
; CHECK:      first:
; CHECK-NEXT: [[PC:%.*]] = call i64 @llvm.amdgcn.s.getpc()
; CHECK-NEXT: call void @__offload_san_trap_info(i64 [[PC]])
; CHECK-NEXT: call void @llvm.trap()
; CHECK-NEXT: unreachable
; CHECK:      second:
; CHECK-NEXT: [[PC:%.*]] = call i64 @llvm.amdgcn.s.getpc()
; CHECK-NEXT: call void @__offload_san_trap_info(i64 [[PC]])
; CHECK-NEXT: call void @llvm.ubsantrap(i8 3)
define void @in_two_branches(i1 %which) {
  br i1 %which, label %first, label %second
first:
  call void @llvm.trap()
  unreachable
second:
  call void @llvm.ubsantrap(i8 3)
  unreachable
}

; CHECK: attributes [[APART]] = { nomerge
