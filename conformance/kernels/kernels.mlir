// The kernels that every dispatch case runs. `kernels.wgsl` has the same ones, and says what each
// does. A workgroup has one invocation, and every buffer holds 32-bit words.
#buffer = #hal.pipeline.binding<storage_buffer>
// `build.sh` marks this read-only for CUDA, whose driver has nothing else to go by.
#input = #hal.pipeline.binding<storage_buffer>
#one = #hal.pipeline.layout<constants = 0, bindings = [#buffer]>
#two = #hal.pipeline.layout<constants = 0, bindings = [#input, #buffer]>
#three = #hal.pipeline.layout<constants = 0, bindings = [#buffer, #buffer, #buffer]>
#six = #hal.pipeline.layout<constants = 0, bindings = [#buffer, #buffer, #buffer, #buffer, #buffer, #buffer]>
#affine = #hal.pipeline.layout<constants = 2, bindings = [#buffer, #buffer]>
#churn = #hal.pipeline.layout<constants = 2, bindings = [#buffer]>
!words = memref<?xi32>

hal.executable.source public @kernels {
  // With no `count` region, the compiler would take the grid for one workgroup.
  hal.executable.export public @affine ordinal(0) layout(#affine)
      count(%device: !hal.device, %x: index, %y: index, %z: index) -> (index, index, index) {
    hal.return %x, %y, %z : index, index, index
  } <workgroup_size = [1 : index, 1 : index, 1 : index]>
  hal.executable.export public @add ordinal(1) layout(#three)
      count(%device: !hal.device, %x: index, %y: index, %z: index) -> (index, index, index) {
    hal.return %x, %y, %z : index, index, index
  } <workgroup_size = [1 : index, 1 : index, 1 : index]>
  hal.executable.export public @ids ordinal(2) layout(#one)
      count(%device: !hal.device, %x: index, %y: index, %z: index) -> (index, index, index) {
    hal.return %x, %y, %z : index, index, index
  } <workgroup_size = [1 : index, 1 : index, 1 : index]>
  hal.executable.export public @increment ordinal(3) layout(#one)
      count(%device: !hal.device, %x: index, %y: index, %z: index) -> (index, index, index) {
    hal.return %x, %y, %z : index, index, index
  } <workgroup_size = [1 : index, 1 : index, 1 : index]>
  hal.executable.export public @gather ordinal(4) layout(#six)
      count(%device: !hal.device, %x: index, %y: index, %z: index) -> (index, index, index) {
    hal.return %x, %y, %z : index, index, index
  } <workgroup_size = [1 : index, 1 : index, 1 : index]>
  hal.executable.export public @halve ordinal(5) layout(#two)
      count(%device: !hal.device, %x: index, %y: index, %z: index) -> (index, index, index) {
    hal.return %x, %y, %z : index, index, index
  } <workgroup_size = [1 : index, 1 : index, 1 : index]>
  hal.executable.export public @churn ordinal(6) layout(#churn)
      count(%device: !hal.device, %x: index, %y: index, %z: index) -> (index, index, index) {
    hal.return %x, %y, %z : index, index, index
  } <workgroup_size = [1 : index, 1 : index, 1 : index]>
  builtin.module {
    func.func @affine() {
      %most = arith.constant 16777216 : index
      %scale = hal.interface.constant.load layout(#affine) ordinal(0) : i32
      %offset = hal.interface.constant.load layout(#affine) ordinal(1) : i32
      %in = hal.interface.binding.subspan layout(#affine) binding(0) : !words{%most}
      %out = hal.interface.binding.subspan layout(#affine) binding(1) : !words{%most}
      %x = hal.interface.workgroup.id[0] : index
      %value = memref.load %in[%x] : !words
      %scaled = arith.muli %value, %scale : i32
      %result = arith.addi %scaled, %offset : i32
      memref.store %result, %out[%x] : !words
      return
    }

    func.func @add() {
      %most = arith.constant 16777216 : index
      %left = hal.interface.binding.subspan layout(#three) binding(0) : !words{%most}
      %right = hal.interface.binding.subspan layout(#three) binding(1) : !words{%most}
      %out = hal.interface.binding.subspan layout(#three) binding(2) : !words{%most}
      %x = hal.interface.workgroup.id[0] : index
      %a = memref.load %left[%x] : !words
      %b = memref.load %right[%x] : !words
      %sum = arith.addi %a, %b : i32
      memref.store %sum, %out[%x] : !words
      return
    }

    func.func @ids() {
      %most = arith.constant 16777216 : index
      %out = hal.interface.binding.subspan layout(#one) binding(0) : !words{%most}
      %x = hal.interface.workgroup.id[0] : index
      %y = hal.interface.workgroup.id[1] : index
      %z = hal.interface.workgroup.id[2] : index
      %width = hal.interface.workgroup.count[0] : index
      %height = hal.interface.workgroup.count[1] : index
      %plane = arith.muli %z, %height : index
      %row = arith.addi %plane, %y : index
      %first = arith.muli %row, %width : index
      %at = arith.addi %first, %x : index
      %c1000 = arith.constant 1000 : index
      %z1 = arith.muli %z, %c1000 : index
      %zy = arith.addi %z1, %y : index
      %zy1 = arith.muli %zy, %c1000 : index
      %zyx = arith.addi %zy1, %x : index
      %value = arith.index_castui %zyx : index to i32
      memref.store %value, %out[%at] : !words
      return
    }

    func.func @increment() {
      %most = arith.constant 16777216 : index
      %data = hal.interface.binding.subspan layout(#one) binding(0) : !words{%most}
      %x = hal.interface.workgroup.id[0] : index
      %one = arith.constant 1 : i32
      %value = memref.load %data[%x] : !words
      %next = arith.addi %value, %one : i32
      memref.store %next, %data[%x] : !words
      return
    }

    func.func @gather() {
      %most = arith.constant 16777216 : index
      %in0 = hal.interface.binding.subspan layout(#six) binding(0) : !words{%most}
      %in1 = hal.interface.binding.subspan layout(#six) binding(1) : !words{%most}
      %in2 = hal.interface.binding.subspan layout(#six) binding(2) : !words{%most}
      %in3 = hal.interface.binding.subspan layout(#six) binding(3) : !words{%most}
      %in4 = hal.interface.binding.subspan layout(#six) binding(4) : !words{%most}
      %out = hal.interface.binding.subspan layout(#six) binding(5) : !words{%most}
      %x = hal.interface.workgroup.id[0] : index
      %ten = arith.constant 10 : i32
      %sum0 = memref.load %in0[%x] : !words
      %digit1 = memref.load %in1[%x] : !words
      %shifted1 = arith.muli %sum0, %ten : i32
      %sum1 = arith.addi %shifted1, %digit1 : i32
      %digit2 = memref.load %in2[%x] : !words
      %shifted2 = arith.muli %sum1, %ten : i32
      %sum2 = arith.addi %shifted2, %digit2 : i32
      %digit3 = memref.load %in3[%x] : !words
      %shifted3 = arith.muli %sum2, %ten : i32
      %sum3 = arith.addi %shifted3, %digit3 : i32
      %digit4 = memref.load %in4[%x] : !words
      %shifted4 = arith.muli %sum3, %ten : i32
      %sum4 = arith.addi %shifted4, %digit4 : i32
      memref.store %sum4, %out[%x] : !words
      return
    }

    func.func @halve() {
      %most = arith.constant 16777216 : index
      %in = hal.interface.binding.subspan layout(#two) binding(0) : !words{%most}
      %out = hal.interface.binding.subspan layout(#two) binding(1) : !words{%most}
      %x = hal.interface.workgroup.id[0] : index
      %two = arith.constant 2 : i32
      %value = memref.load %in[%x] : !words
      %half = arith.divsi %value, %two : i32
      memref.store %half, %out[%x] : !words
      return
    }

    func.func @churn() {
      %most = arith.constant 16777216 : index
      %count = hal.interface.constant.load layout(#churn) ordinal(0) : i32
      %data = hal.interface.binding.subspan layout(#churn) binding(0) : !words{%most}
      %x = hal.interface.workgroup.id[0] : index
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %shift = arith.constant 13 : i32
      %factor = hal.interface.constant.load layout(#churn) ordinal(1) : i32
      %rounds = arith.index_castui %count : i32 to index
      %start = memref.load %data[%x] : !words
      %end = scf.for %round = %c0 to %rounds step %c1 iter_args(%value = %start) -> i32 {
        %high = arith.shrui %value, %shift : i32
        %mixed = arith.xori %value, %high : i32
        %next = arith.muli %mixed, %factor : i32
        scf.yield %next : i32
      }
      memref.store %end, %data[%x] : !words
      return
    }
  }
}
