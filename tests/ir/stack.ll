; An alloca is a number of bytes, and what is provably inside them is left alone.
; run: stack as CHECK
; run: default as CHECK
target triple = "amdgcn-amd-amdhsa"

; The third of an access's row is the length: of the wide store, the load, and the store to the array.
; The row after it has the access, the variable's size and number, and the form of the arguments.
; CHECK:      @__hipsan_accesses = {{.*}} [i32 0, i32 0, i32 8, {{.*}} [i32 0, i32 4, i32 0, i32 2]
; CHECK-SAME: [i32 1, i32 0, i32 4, {{.*}} [i32 2, i32 16, i32 1, i32 3]
; CHECK-SAME: [i32 2, i32 0, i32 8, {{.*}} [i32 4, i32 -1, i32 1, i32 2]

; CHECK-LABEL: @narrower_than_declared(
; CHECK-NEXT: %wide = alloca i64
; CHECK-NEXT: %pair = alloca { i32, float }
; CHECK-NEXT: store i32 %value, ptr addrspace(5) %wide
; CHECK-NEXT: store volatile i32 %value, ptr addrspace(5) %pair
; CHECK-NEXT: %back = load i32, ptr addrspace(5) %wide
; CHECK-NEXT: ret i32 %back
define i32 @narrower_than_declared(i32 %value) {
  %wide = alloca i64, addrspace(5)
  %pair = alloca { i32, float }, addrspace(5)
  store i32 %value, ptr addrspace(5) %wide
  store volatile i32 %value, ptr addrspace(5) %pair
  %back = load i32, ptr addrspace(5) %wide
  ret i32 %back
}

; CHECK-LABEL: @wider_than_declared(
; CHECK: @__hipsan_check_object_uniform_without_frame(i32 1, i32 0, i32 0, i32 poison,
define void @wider_than_declared() {
  %narrow = alloca i32, addrspace(5)
  store i64 0, ptr addrspace(5) %narrow, align 4
  ret void
}

; The check needs only the index, so the array can still go into registers.
; CHECK-LABEL: @indexed(
; CHECK-NOT: {{ptrtoint|addrspacecast}}
; CHECK: load volatile i32
; CHECK-NOT: {{ptrtoint|addrspacecast}}
; CHECK: @__hipsan_check_object_uniform_without_frame(i32 3, i32 {{%.*}}, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison, i32 poison)
define i32 @indexed(i32 %index) {
  %array = alloca [4 x i32], addrspace(5)
  %cell = getelementptr i32, ptr addrspace(5) %array, i32 %index
  %value = load volatile i32, ptr addrspace(5) %cell
  ret i32 %value
}

; CHECK-LABEL: @dynamic(
; CHECK: [[SIZE:%.*]] = mul i32 %count, 8
; CHECK: @__hipsan_check_object_without_frame(i32 5, i32 16, i32 0, {{.*}}, i32 {{%.*}}, i32 poison)
define void @dynamic(i32 %count) {
  %array = alloca i64, i32 %count, addrspace(5)
  %third = getelementptr i64, ptr addrspace(5) %array, i32 2
  store i64 0, ptr addrspace(5) %third
  ret void
}

; The head and one entry take 32 bytes, and the variable and its red zone 36 more.
; CHECK-LABEL: @after_scope(
; CHECK: %hipsan.frame = alloca [68 x i8]
; CHECK: getelementptr i8, ptr addrspace(5) %hipsan.frame, i32 32
; CHECK-NOT: @llvm.lifetime
; CHECK: @__hipsan_check_pointer(
define i32 @after_scope() {
  %local = alloca i32, addrspace(5)
  call void @llvm.lifetime.start(ptr addrspace(5) %local)
  store i32 1, ptr addrspace(5) %local
  call void @llvm.lifetime.end(ptr addrspace(5) %local)
  %late = load i32, ptr addrspace(5) %local
  ret i32 %late
}
