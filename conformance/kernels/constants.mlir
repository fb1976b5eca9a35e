// A kernel that stores its eight constants. It stands apart because, for Vulkan, the compiler
// takes only one count of constants in an executable.
#spread = #hal.pipeline.layout<constants = 8, bindings = [#hal.pipeline.binding<storage_buffer>]>
!words = memref<8xi32>

hal.executable.source public @constants {
  hal.executable.export public @spread ordinal(0) layout(#spread) <workgroup_size = [1 : index, 1 : index, 1 : index]>
  builtin.module {
    func.func @spread() {
      %out = hal.interface.binding.subspan layout(#spread) binding(0) : !words
      %k0 = hal.interface.constant.load layout(#spread) ordinal(0) : i32
      %c0 = arith.constant 0 : index
      memref.store %k0, %out[%c0] : !words
      %k1 = hal.interface.constant.load layout(#spread) ordinal(1) : i32
      %c1 = arith.constant 1 : index
      memref.store %k1, %out[%c1] : !words
      %k2 = hal.interface.constant.load layout(#spread) ordinal(2) : i32
      %c2 = arith.constant 2 : index
      memref.store %k2, %out[%c2] : !words
      %k3 = hal.interface.constant.load layout(#spread) ordinal(3) : i32
      %c3 = arith.constant 3 : index
      memref.store %k3, %out[%c3] : !words
      %k4 = hal.interface.constant.load layout(#spread) ordinal(4) : i32
      %c4 = arith.constant 4 : index
      memref.store %k4, %out[%c4] : !words
      %k5 = hal.interface.constant.load layout(#spread) ordinal(5) : i32
      %c5 = arith.constant 5 : index
      memref.store %k5, %out[%c5] : !words
      %k6 = hal.interface.constant.load layout(#spread) ordinal(6) : i32
      %c6 = arith.constant 6 : index
      memref.store %k6, %out[%c6] : !words
      %k7 = hal.interface.constant.load layout(#spread) ordinal(7) : i32
      %c7 = arith.constant 7 : index
      memref.store %k7, %out[%c7] : !words
      return
    }
  }
}
