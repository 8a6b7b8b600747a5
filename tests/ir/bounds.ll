; Every form of access to global memory is compared, and judged out of line if that fails.
; run: bounds as CHECK
target triple = "amdgcn-amd-amdhsa"

; Each row is a site, an offset, a length and two masks of alignment. The copy states no length.
; CHECK:      @__hipsan_accesses = {{.*}} [i32 0, i32 0, i32 16, i32 983043]
; CHECK-SAME: [i32 1, i32 0, i32 16, i32 983043]
; CHECK-SAME: i32 0, i32 4, i32 196611]
; CHECK-SAME: i32 0, i32 8, i32 458759]
; CHECK-SAME: i32 0, i32 0, i32 0]

; The host answers for a kernel's argument, and a bad load yields zero instead of happening.
; CHECK-LABEL: @load_and_store(
; CHECK-NOT: @__hipsan_lookup
; CHECK:     [[INDEX:%.*]] = freeze i64 %index
; CHECK:     [[PLACE:%.*]] = add i64 [[INDEX]],
; CHECK:     icmp ult i64 [[PLACE]],
; CHECK:     [[LOADED:%.*]] = load <4 x float>, ptr addrspace(1) %element
; CHECK:     phi <4 x float> [ [[LOADED]], {{.*}} [ zeroinitializer,
; CHECK-NOT: @__hipsan_lookup
; CHECK:     @__hipsan_check_argument_without_frame({{.*}}, i32 1)
; CHECK:     @__hipsan_check_argument_without_frame({{.*}}, i32 3)
define amdgpu_kernel void @load_and_store(ptr addrspace(1) %data, i64 %index) {
  %element = getelementptr <4 x float>, ptr addrspace(1) %data, i64 %index
  %value = load <4 x float>, ptr addrspace(1) %element
  store <4 x float> %value, ptr addrspace(1) %data
  ret void
}

; A skipped exchange succeeds, or the loop around it would never end.
; CHECK-LABEL: @atomics(
; CHECK: [ { i64 7, i1 true },
; CHECK: @__hipsan_check_pointer{{.*}}, i32 4)
; CHECK: @__hipsan_check_pointer{{.*}}, i32 5)
define { i64, i1 } @atomics(ptr %counter, ptr %word) {
  %old = atomicrmw add ptr %counter, i32 1 monotonic
  %swapped = cmpxchg ptr %word, i64 7, i64 8 monotonic monotonic
  ret { i64, i1 } %swapped
}

; CHECK-LABEL: @intrinsics(
; CHECK-COUNT-3: @__hipsan_check_pointer_with_length{{.*}}, i64 %length)
define void @intrinsics(ptr %to, ptr addrspace(4) %from, i64 %length) {
  call void @llvm.memcpy(ptr %to, ptr addrspace(4) %from, i64 %length, i1 false)
  call void @llvm.memset(ptr %to, i8 0, i64 %length, i1 false)
  ret void
}

; CHECK-LABEL: @masked(
; CHECK-COUNT-2: @__hipsan_check_pointer_without_frame(
define <2 x i32> @masked(<2 x ptr> %addresses, <2 x i1> %mask) {
  %values = call <2 x i32> @llvm.masked.gather.v2i32.v2p0(<2 x ptr> align 4 %addresses, <2 x i1> %mask, <2 x i32> poison)
  ret <2 x i32> %values
}

; Bounds go round a loop with the pointers that it swaps, so nothing is looked up inside it.
; CHECK-LABEL: @swaps(
; CHECK-COUNT-2: call i128 @__hipsan_lookup_without_frame(
; CHECK-NOT: @__hipsan_lookup_without_frame(
; CHECK: {{^}}}
define void @swaps(ptr addrspace(1) %a, ptr addrspace(1) %b, i32 %way) {
entry:
  br label %loop
loop:
  %front = phi ptr addrspace(1) [ %a, %entry ], [ %back, %loop ], [ %back, %loop ]
  %back = phi ptr addrspace(1) [ %b, %entry ], [ %next, %loop ], [ %next, %loop ]
  store i32 0, ptr addrspace(1) %front
  %next = getelementptr i32, ptr addrspace(1) %front, i64 1
  switch i32 %way, label %done [ i32 0, label %loop
                                 i32 1, label %loop ]
done:
  ret void
}

; CHECK-LABEL: @launch_data(
; CHECK-NOT: @__hipsan_
; CHECK: {{^}}}
define i32 @launch_data(ptr addrspace(7) %buffer) {
  %hidden = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %heap = load ptr addrspace(1), ptr addrspace(4) %hidden
  %word = load i32, ptr addrspace(1) %heap
  store i32 %word, ptr addrspace(7) %buffer
  ret i32 %word
}

; The allocator is called as AMD defines it here, and as HIP declares it in lds-heap.ll.
; CHECK-LABEL: @allocates(
; CHECK: call i64 @__asan_malloc_impl(i64 12, i64 {{-[0-9]+}})
; CHECK: call void @__asan_free_impl(i64 {{%.*}}, i64 {{-[0-9]+}})
define void @allocates() {
  %block = call ptr addrspace(1) @__ockl_dm_alloc(i64 12)
  %address = ptrtoint ptr addrspace(1) %block to i64
  call void @__ockl_dm_dealloc(i64 %address)
  ret void
}

declare ptr addrspace(1) @__ockl_dm_alloc(i64)
declare void @__ockl_dm_dealloc(i64)

; Null leads to no object, so only the other choice is looked up.
; CHECK-LABEL: @optional(
; CHECK-COUNT-1: call i128 @__hipsan_lookup_without_frame(
; CHECK-NOT: @__hipsan_lookup_without_frame(
; CHECK: {{^}}}
define void @optional(ptr addrspace(1) %data, i1 %is_there) {
  %second = getelementptr i32, ptr addrspace(1) %data, i64 1
  %chosen = select i1 %is_there, ptr addrspace(1) %second, ptr addrspace(1) null
  store i32 0, ptr addrspace(1) %chosen
  ret void
}
