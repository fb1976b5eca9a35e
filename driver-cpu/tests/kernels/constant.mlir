// A kernel that stores the executable's one constant.
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>]>

hal.executable.source public @constant {
  hal.executable.export public @store ordinal(0) layout(#layout)
  hal.executable.constant.block(%device: !hal.device) -> i32 as "answer" {
    %unused = arith.constant 0 : i32
    hal.return %unused : i32
  }
  builtin.module {
    func.func @store() {
      %out = hal.interface.binding.subspan layout(#layout) binding(0) : memref<1xi32>
      %c0 = arith.constant 0 : index
      %answer = hal.executable.constant.load "answer" : i32
      memref.store %answer, %out[%c0] : memref<1xi32>
      return
    }
  }
}
