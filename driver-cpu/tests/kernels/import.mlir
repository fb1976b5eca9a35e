// A kernel that calls a function which the runtime is meant to provide.
#layout = #hal.pipeline.layout<bindings = [#hal.pipeline.binding<storage_buffer>]>

hal.executable.source public @import {
  hal.executable.export public @caller ordinal(0) layout(#layout)
  builtin.module {
    func.func private @outside_help(index)
    func.func @caller() {
      %x = hal.interface.workgroup.id[0] : index
      func.call @outside_help(%x) : (index) -> ()
      return
    }
  }
}
