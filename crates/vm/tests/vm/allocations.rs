//! A call that has been made before allocates nothing.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use halvik_vm::{Buffer, Context, NativeModule, Value};

thread_local!(static COUNT: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every request goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        COUNT.set(COUNT.get() + 1);
        // SAFETY: the caller's promises are the ones that `System` asks for.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the memory came from `System`, in `alloc`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_repeated_call_allocates_nothing() {
    let host = NativeModule::builder("host", 0).function("sum", "0CrD_I", |(), call| {
        let mut sum = 0;
        for _ in 0..call.count() {
            sum += call.get::<Buffer>()?.len() as i64;
        }
        call.push(sum);
        Ok(())
    });
    let source = r#"vm.module @m version 0
vm.type !vm.buffer
vm.import @host.sum cconv "0CrD_I"
vm.rodata[0] = 010203
vm.func @inner(%r0: !vm.ref<?>) -> (i64) {
^bb0:
  %r1 = vm.const.ref.rodata 0
  vm.global.store.ref %R1, .refs[0] : !vm.buffer
  %r1 = vm.global.load.ref .refs[0] : !vm.buffer
  %i0:1 = vm.const.i64.zero
  %i0 = vm.call.variadic @host.sum segments[2](%R0, %R1)
  vm.return %i0
}
vm.export @f
vm.func @f(%r0: !vm.ref<?>) -> (i64) {
^bb0:
  %i0:1 = vm.const.i64.zero
  %i0 = vm.call @inner(%R0)
  vm.return %i0
}"#;
    let mut context = Context::new();
    context.add_native(&host.build().unwrap(), ());
    context.add_module(&crate::tools::module(source)).unwrap();
    let (function, arguments) =
        (context.function("f").unwrap(), [Buffer::zeroed(4).unwrap().into()]);
    let mut results = context.call(&function, &arguments).unwrap();

    let before = COUNT.get();
    context.call_into(&function, &arguments, &mut results).unwrap();
    assert_eq!(COUNT.get(), before);
    assert_eq!(results, [Value::I64(7)]);
}
