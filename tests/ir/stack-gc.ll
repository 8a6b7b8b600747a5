; The stack pass takes any target, and leaves the collector's roots where it can find them.
; run: stack as CHECK
target triple = "x86_64-unknown-linux-gnu"

; CHECK-LABEL: @collects(
; CHECK-DAG: %plain = alloca ptr
; CHECK-DAG: %boxed = alloca { i64, ptr }
; CHECK: store { i64, ptr } zeroinitializer, ptr %boxed
; CHECK: call void @llvm.gcroot(ptr %plain,
; CHECK: call void @llvm.gcroot(ptr %boxed,
; CHECK: @__hipsan_check_object_without_frame(
define i8 @collects(i64 %index) gc "shadow-stack" {
  %plain = alloca ptr
  %boxed = alloca { i64, ptr }
  %buffer = alloca [8 x i8]
  call void @llvm.gcroot(ptr %plain, ptr null)
  call void @llvm.gcroot(ptr %boxed, ptr @layout)
  call void @fill(ptr %buffer)
  %cell = getelementptr i8, ptr %buffer, i64 %index
  %byte = load i8, ptr %cell
  ret i8 %byte
}

@layout = constant i32 0
declare void @fill(ptr)
