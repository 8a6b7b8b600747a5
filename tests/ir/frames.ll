; Calls pass on the frame record and the roots of pointers, and a function that others can call keeps its signature.
; run: default as CHECK
target triple = "amdgcn-amd-amdhsa"

; CHECK-LABEL: define void @exported(ptr %0)
; CHECK-NEXT: call void @exported.hipsan(ptr %0, ptr %0, i32 0, ptr null)
define void @exported(ptr %to) {
  store i32 0, ptr %to
  ret void
}

define internal void @hidden(ptr %to) {
  store i32 0, ptr %to
  ret void
}

@callback = addrspace(1) global ptr @exported

; CHECK-LABEL: @caller(
; CHECK: [[FRAME:%.*]] = addrspacecast ptr addrspace(5) %hipsan.frame to ptr
; CHECK: call void @hidden(ptr {{%.*}}, ptr {{%.*}}, i32 1, ptr [[FRAME]])
; CHECK: icmp eq ptr %function, @exported
; CHECK: call void @exported.hipsan(ptr {{%.*}}, ptr {{%.*}}, i32 1, ptr [[FRAME]])
; CHECK: call void %function(ptr {{%[a-z]*}})
define amdgpu_kernel void @caller(ptr %function) {
  %local = alloca i32, addrspace(5)
  %flat = addrspacecast ptr addrspace(5) %local to ptr
  call void @hidden(ptr %flat)
  call void %function(ptr %flat)
  ret void
}
