// Kernels that show where, when and how often workgroups run.
#layout = #hal.pipeline.layout<constants = 1, bindings = [
  #hal.pipeline.binding<storage_buffer>, #hal.pipeline.binding<storage_buffer>]>

hal.executable.source public @pool {
  // With no `count` region, the compiler takes the workgroup counts to be 1.
  hal.executable.export public @count ordinal(0) layout(#layout)
      count(%device: !hal.device, %x: index, %y: index, %z: index) -> (index, index, index) {
    hal.return %x, %y, %z : index, index, index
  }
  hal.executable.export public @rotate ordinal(1) layout(#layout)
      count(%device: !hal.device, %x: index, %y: index, %z: index) -> (index, index, index) {
    hal.return %x, %y, %z : index, index, index
  }
  hal.executable.export public @meet ordinal(2) layout(#layout)
  hal.executable.export public @churn ordinal(3) layout(#layout)
  builtin.module {
    // Atomically adds the constant to this workgroup's element of binding 0.
    func.func @count() {
      %amount = hal.interface.constant.load layout(#layout) ordinal(0) : i32
      %counts = hal.interface.binding.subspan layout(#layout) binding(0) : memref<1048576xi32>
      %x = hal.interface.workgroup.id[0] : index
      %y = hal.interface.workgroup.id[1] : index
      %z = hal.interface.workgroup.id[2] : index
      %nx = hal.interface.workgroup.count[0] : index
      %ny = hal.interface.workgroup.count[1] : index
      %i = affine.apply affine_map<(x, y, z)[nx, ny] -> (x + nx * (y + ny * z))>(%x, %y, %z)[%nx, %ny]
      %old = memref.atomic_rmw addi %amount, %counts[%i] : (i32, memref<1048576xi32>) -> i32
      return
    }

    // out[x] = 3 * in[(x + constant) % count] + x, so each workgroup needs another's last result.
    func.func @rotate() {
      %shift32 = hal.interface.constant.load layout(#layout) ordinal(0) : i32
      %in = hal.interface.binding.subspan layout(#layout) binding(0) : memref<1048576xi32>
      %out = hal.interface.binding.subspan layout(#layout) binding(1) : memref<1048576xi32>
      %x = hal.interface.workgroup.id[0] : index
      %n = hal.interface.workgroup.count[0] : index
      %shift = arith.index_castui %shift32 : i32 to index
      %sum = arith.addi %x, %shift : index
      %from = arith.remui %sum, %n : index
      %value = memref.load %in[%from] : memref<1048576xi32>
      %three = arith.constant 3 : i32
      %x32 = arith.index_castui %x : index to i32
      %tripled = arith.muli %value, %three : i32
      %result = arith.addi %tripled, %x32 : i32
      memref.store %result, %out[%x] : memref<1048576xi32>
      return
    }

    // Adds 1 to binding 0, then spins until that has reached the constant.
    func.func @meet() {
      %wanted = hal.interface.constant.load layout(#layout) ordinal(0) : i32
      %arrived = hal.interface.binding.subspan layout(#layout) binding(0) : memref<1xi32>
      %c0 = arith.constant 0 : index
      %one = arith.constant 1 : i32
      %before = memref.atomic_rmw addi %one, %arrived[%c0] : (i32, memref<1xi32>) -> i32
      scf.while : () -> () {
        %now = memref.atomic_rmw maxs %one, %arrived[%c0] : (i32, memref<1xi32>) -> i32
        %early = arith.cmpi slt, %now, %wanted : i32
        scf.condition(%early)
      } do {
        scf.yield
      }
      return
    }

    // Adds 1 to binding 0, then takes some time unless binding 1 is set.
    func.func @churn() {
      %rounds32 = hal.interface.constant.load layout(#layout) ordinal(0) : i32
      %begun = hal.interface.binding.subspan layout(#layout) binding(0) : memref<1xi32>
      %stop = hal.interface.binding.subspan layout(#layout) binding(1) : memref<1xi32>
      %c0 = arith.constant 0 : index
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %before = memref.atomic_rmw addi %one, %begun[%c0] : (i32, memref<1xi32>) -> i32
      %last = scf.while (%round = %zero) : (i32) -> i32 {
        %stopped = memref.atomic_rmw maxs %zero, %stop[%c0] : (i32, memref<1xi32>) -> i32
        %going = arith.cmpi eq, %stopped, %zero : i32
        %more = arith.cmpi ult, %round, %rounds32 : i32
        %again = arith.andi %going, %more : i1
        scf.condition(%again) %round : i32
      } do {
      ^bb0(%round: i32):
        %next = arith.addi %round, %one : i32
        scf.yield %next : i32
      }
      return
    }
  }
}
