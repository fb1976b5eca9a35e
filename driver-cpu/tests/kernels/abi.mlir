// Kernels that each lean on one thing that the driver must provide.
#layout = #hal.pipeline.layout<constants = 1, bindings = [
  #hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>]>

hal.executable.source public @abi {
  hal.executable.export public @scale ordinal(0) layout(#layout)
  hal.executable.export public @deep ordinal(1) layout(#layout)
  hal.executable.export public @fails ordinal(2) layout(#layout)
  hal.executable.export public @inspect ordinal(3) layout(#layout) <workgroup_local_memory = 8192>
  builtin.module {
    // out[x] = in[x] * the constant, in f32.
    func.func @scale() {
      %bits = hal.interface.constant.load layout(#layout) ordinal(0) : i32
      %in = hal.interface.binding.subspan layout(#layout) binding(0) : memref<1024xf32>
      %out = hal.interface.binding.subspan layout(#layout) binding(1) : memref<1024xf32>
      %x = hal.interface.workgroup.id[0] : index
      %factor = arith.bitcast %bits : i32 to f32
      %value = memref.load %in[%x] : memref<1024xf32>
      %result = arith.mulf %value, %factor : f32
      memref.store %result, %out[%x] : memref<1024xf32>
      return
    }

    // Fills 1 MiB of stack with squares, and stores the one that the constant picks.
    func.func @deep() {
      %pick32 = hal.interface.constant.load layout(#layout) ordinal(0) : i32
      %out = hal.interface.binding.subspan layout(#layout) binding(1) : memref<1xi32>
      %squares = memref.alloca() : memref<262144xi32>
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %end = arith.constant 262144 : index
      scf.for %i = %c0 to %end step %c1 {
        %i32 = arith.index_castui %i : index to i32
        %square = arith.muli %i32, %i32 : i32
        memref.store %square, %squares[%i] : memref<262144xi32>
      }
      %pick = arith.index_castui %pick32 : i32 to index
      %value = memref.load %squares[%pick] : memref<262144xi32>
      memref.store %value, %out[%c0] : memref<1xi32>
      return
    }

    // Returns 7 in workgroup 5.
    llvm.func @fails(%environment: !llvm.ptr, %dispatch: !llvm.ptr, %workgroup: !llvm.ptr) -> i32 {
      %zero = llvm.mlir.constant(0 : i32) : i32
      %five = llvm.mlir.constant(5 : i32) : i32
      %seven = llvm.mlir.constant(7 : i32) : i32
      %x = llvm.load %workgroup : !llvm.ptr -> i32
      %fails = llvm.icmp "eq" %x, %five : i32
      %status = llvm.select %fails, %seven, %zero : i1, i32
      llvm.return %status : i32
    }

    // Copies the 96 bytes of the environment, the 32 of the workgroup, and then binding 0's
    // address and length to binding 1. The first go through the end of its local memory.
    llvm.func @inspect(%environment: !llvm.ptr, %dispatch: !llvm.ptr, %workgroup: !llvm.ptr) -> i32 {
      %addresses_at = llvm.getelementptr %dispatch[32] : (!llvm.ptr) -> !llvm.ptr, i8
      %lengths_at = llvm.getelementptr %dispatch[40] : (!llvm.ptr) -> !llvm.ptr, i8
      %addresses = llvm.load %addresses_at : !llvm.ptr -> !llvm.ptr
      %lengths = llvm.load %lengths_at : !llvm.ptr -> !llvm.ptr
      %out_at = llvm.getelementptr %addresses[8] : (!llvm.ptr) -> !llvm.ptr, i8
      %out = llvm.load %out_at : !llvm.ptr -> !llvm.ptr
      %local_at = llvm.getelementptr %workgroup[16] : (!llvm.ptr) -> !llvm.ptr, i8
      %local = llvm.load %local_at : !llvm.ptr -> !llvm.ptr
      %local_end = llvm.getelementptr %local[8096] : (!llvm.ptr) -> !llvm.ptr, i8

      %words = llvm.load %environment <alignment = 8> : !llvm.ptr -> vector<12xi64>
      llvm.store volatile %words, %local_end <alignment = 8> : vector<12xi64>, !llvm.ptr
      %same = llvm.load volatile %local_end <alignment = 8> : !llvm.ptr -> vector<12xi64>
      llvm.store %same, %out <alignment = 8> : vector<12xi64>, !llvm.ptr
      %state = llvm.load %workgroup <alignment = 8> : !llvm.ptr -> vector<4xi64>
      %out1 = llvm.getelementptr %out[96] : (!llvm.ptr) -> !llvm.ptr, i8
      llvm.store %state, %out1 <alignment = 8> : vector<4xi64>, !llvm.ptr
      %address = llvm.load %addresses : !llvm.ptr -> i64
      %out2 = llvm.getelementptr %out[128] : (!llvm.ptr) -> !llvm.ptr, i8
      llvm.store %address, %out2 : i64, !llvm.ptr
      %length = llvm.load %lengths : !llvm.ptr -> i64
      %out3 = llvm.getelementptr %out[136] : (!llvm.ptr) -> !llvm.ptr, i8
      llvm.store %length, %out3 : i64, !llvm.ptr
      %zero = llvm.mlir.constant(0 : i32) : i32
      llvm.return %zero : i32
    }
  }
}
