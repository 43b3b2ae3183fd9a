//! Refusals, limits and costs, through the library.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use ripcord_wasm::{Error, Event, Store, Unresolved, Value, native_options};
use wasm_encoder::{CodeSection, ExportKind, ExportSection, FunctionSection, TypeSection, ValType};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Counting;

// SAFETY: the system's allocator does the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn store() -> Store {
    Store::new(native_options()).unwrap()
}

fn binary(fields: &str) -> Vec<u8> {
    wat::parse_str(format!("(module {fields})")).unwrap()
}

#[test]
fn refusals_name_their_cause() {
    let mut store = store();
    for (fields, kind, cause) in [
        ("(func (param v128))", "unsupported", "SIMD"),
        ("(func (drop (v128.const i64x2 0 0)))", "function 0: unsupported", "SIMD"),
        ("(memory 1 1 shared)", "unsupported", "threads"),
        ("(func atomic.fence)", "function 0: unsupported", "threads"),
        ("(memory i64 1)", "unsupported", "memory64"),
        ("(memory 1) (memory 1)", "unsupported", "multiple memories"),
        ("(type (struct))", "unsupported", "gc"),
        ("(tag)", "unsupported", "exceptions"),
        ("(func return_call 0)", "function 0: unsupported", "tail calls"),
        ("(func (param (ref func)))", "unsupported", "function references"),
        ("(global i32 (i32.add (i32.const 1) (i32.const 2)))", "", "constant expression"),
        ("(func) (func (result i32) i64.const 0)", "function 1: malformed or invalid", "mismatch"),
        ("(table 10000001 funcref)", "", "elements in a table"),
    ] {
        let error = store.compile(&binary(fields)).err().expect(fields).to_string();
        assert!(error.starts_with(kind) && error.contains(cause), "{fields}: {error}");
    }
}

#[test]
fn damaged_modules_are_refused_or_compiled_and_the_store_goes_on() {
    let sound = binary(
        r#"(import "a" "b" (func)) (memory 1) (table 2 funcref) (global (mut i32) (i32.const 1))
        (elem (i32.const 0) 1) (data "text")
        (func (export "f") (param i32) (result i32) (local i64)
          (memory.init 0 (i32.const 0) (i32.const 0) (i32.const 4))
          (block (loop (br_table 1 0 (local.get 0))))
          (if (result i32) (global.get 0)
            (then (i32.load8_u (i32.const 1))) (else (call_indirect (result i32) (i32.const 0)))))"#,
    );
    let (mut store, mut compiled) = (store(), 0);
    for at in 0..sound.len() {
        compiled += usize::from(store.compile(&sound[..at]).is_ok());
        for byte in [0, 1, 0x0b, 0x40, 0x7f, 0xff] {
            let mut damaged = sound.clone();
            damaged[at] = byte;
            match store.compile(&damaged) {
                Ok(_) => compiled += 1,
                Err(error) => assert!(error.to_string().contains(" at byte "), "{error}"),
            }
        }
    }
    assert!((1..3 * sound.len()).contains(&compiled));
    let instance = store.compile(&sound).unwrap().instantiate(Unresolved::Trap).unwrap();
    assert_eq!(store.call(instance, "f", &[Value::I32(0)]).unwrap(), [Value::I32(b'e'.into())]);
}

#[test]
fn unresolved_functions_trap_when_called_in_any_way() {
    let bytes = binary(
        r#"(import "host" "log" (func $log)) (export "itself" (func $log)) (table funcref (elem $log))
        (func (export "direct") call $log) (func (export "indirect") (call_indirect (i32.const 0)))"#,
    );
    let mut store = store();
    let refused = store.compile(&bytes).unwrap().instantiate(Unresolved::Refuse);
    assert_eq!(refused.unwrap_err().to_string(), r#"unknown import "host" "log""#);
    let instance = store.compile(&bytes).unwrap().instantiate(Unresolved::Trap).unwrap();
    for name in ["itself", "direct", "indirect"] {
        let error = store.call(instance, name, &[]).unwrap_err().to_string();
        assert_eq!(error, r#"trap: call of the unresolved import "host" "log""#);
    }
}

#[test]
fn other_unresolved_imports_compile_but_do_not_instantiate() {
    for import in ["(memory 1)", "(table 1 funcref)", "(global i32)"] {
        let (bytes, mut store) = (binary(&format!(r#"(import "a" "b" {import}) (func)"#)), store());
        let outcome = store.compile(&bytes).unwrap().instantiate(Unresolved::Trap);
        assert!(matches!(outcome, Err(Error::UnknownImport(_))), "{import}");
    }
}

#[test]
fn values_of_the_wrong_type_are_refused() {
    let bytes =
        binary(r#"(func (export "f") (param funcref)) (global (export "g") i32 (i32.const 1))"#);
    let mut store = store();
    let instance = store.compile(&bytes).unwrap().instantiate(Unresolved::Refuse).unwrap();
    for arguments in [&[][..], &[Value::I64(8)], &[Value::Function(None); 2]] {
        assert!(matches!(store.call(instance, "f", arguments), Err(Error::Arguments(_))));
    }
    assert!(matches!(store.call(instance, "g", &[]), Err(Error::NoExport { .. })));
    assert!(store.set_global(instance, "g", Value::I32(2)).is_err());
    assert_eq!(store.global(instance, "g").unwrap(), Value::I32(1));
}

#[test]
fn untouched_locals_make_no_instructions() {
    let (mut types, mut body) =
        (TypeSection::new(), wasm_encoder::Function::new([(49_999, ValType::I64)]));
    types.ty().function([ValType::I64], [ValType::I64]);
    body.instructions().local_get(0).local_get(49_999).i64_add().local_tee(7).end();
    let mut module = wasm_encoder::Module::new();
    module.section(&types).section(FunctionSection::new().function(0));
    module.section(ExportSection::new().export("f", ExportKind::Func, 0));
    module.section(CodeSection::new().function(&body));

    let (bytes, mut store, mut values) = (module.finish(), store(), None);
    let module = store.compile_observed(&bytes, &mut |event| {
        if let Event::Translated(_, function, _) = event {
            values = Some(function.value_count());
        }
    });
    let instance = module.unwrap().instantiate(Unresolved::Refuse).unwrap();
    assert!(values.unwrap() < 20, "{values:?}");
    assert_eq!(store.call(instance, "f", &[Value::I64(3)]).unwrap(), [Value::I64(3)]);
}

#[test]
fn warm_validation_and_translation_do_not_allocate_for_each_function() {
    const FUNCTIONS: usize = 500;
    let function = "(func (param i32) (result i32) (local f64)
        (block (loop (br_table 0 1 (i32.load (local.get 0)))))
        (if (result i32) (local.get 0) (then (call 0 (i32.const 1))) (else (memory.grow (i32.const 0)))))";
    let bytes = binary(&format!("(memory 1) {}", function.repeat(FUNCTIONS)));
    let (mut before, mut allocating) = (0, 0);
    let mut observer = |event: Event<'_>| {
        allocating +=
            usize::from(matches!(event, Event::Translated(..)) && ALLOCATIONS.get() > before);
        before = ALLOCATIONS.get();
    };
    assert_eq!(
        store().compile_observed(&bytes, &mut observer).unwrap().sizes().functions,
        FUNCTIONS
    );
    // The list of finished functions still doubles now and then.
    assert!((1..=FUNCTIONS.ilog2() as usize + 2).contains(&allocating), "{allocating}");
}
