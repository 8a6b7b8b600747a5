; A variable is padded behind an alias that has its declared type, and so its declared size.
; run: globals as CHECK
target triple = "amdgcn-amd-amdhsa"

; CHECK-DAG: @__hipsan_padded.table = private addrspace(1) externally_initialized global { [13 x i32], [44 x i8] } zeroinitializer, align 64
; CHECK-DAG: @table = protected alias [13 x i32], ptr addrspace(1) @__hipsan_padded.table
@table = protected addrspace(1) externally_initialized global [13 x i32] zeroinitializer, align 64

; CHECK-DAG: @__hipsan_padded.weights = private addrspace(4) constant { [2 x i16], [28 x i8] } { [2 x i16] [i16 3, i16 4], [28 x i8] zeroinitializer }
; CHECK-DAG: @weights = internal alias [2 x i16],
@weights = internal addrspace(4) constant [2 x i16] [i16 3, i16 4]

; It looks like something that has been padded, and is not.
; CHECK-DAG: @record = weak_odr alias { i32, [28 x i8] },
@record = weak_odr addrspace(1) global { i32, [28 x i8] } zeroinitializer

; CHECK-DAG: @__hipsan_padded.cursor = {{.*}} { ptr addrspace(4) @weights,
@cursor = addrspace(1) global ptr addrspace(4) @weights

; CHECK-DAG: @__hipsan_unnamed = private alias i8,
@0 = private addrspace(1) global i8 1
@user = addrspace(1) global ptr addrspace(1) @0

; CHECK-DAG: @elsewhere = external addrspace(1) global i32
; CHECK-DAG: @in_section = addrspace(1) global i32 1, section "set"
; CHECK-DAG: @tile = addrspace(3) global [4 x i32] poison
@elsewhere = external addrspace(1) global i32
@in_section = addrspace(1) global i32 1, section "set"
@tile = addrspace(3) global [4 x i32] poison

; CHECK-DAG: @__hipsan_globals = internal addrspace(1) global [6 x ptr]
