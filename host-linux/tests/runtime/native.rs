//! Calls of helpers as real compilers make them: optimizing rustc, and the C compiler that `HELPER_CC` names, or `cc`.
//!
//! Each test writes its helpers in both languages, builds them as shared libraries and calls them from compiled code.

use std::arch::naked_asm;
use std::ffi::{CStr, CString};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use ripcord_core::ir::Type::*;
use ripcord_core::ir::text::Module;
use ripcord_core::ir::{
    Builder, Declaration, Failure, Pair, Place, Prototype, Schema, Sign, Signature, Target, Type,
    Value,
};

use crate::machine::{EXITED, Machine, state};

/// A type of C and of Rust.
#[derive(Clone, Copy, Debug)]
struct Scalar {
    /// Its name in Rust, and through a `typedef` in C.
    name: &'static str,
    ty: Type,
    sign: Sign,
}

const fn scalar(name: &'static str, ty: Type, sign: Sign) -> Scalar {
    Scalar { name, ty, sign }
}

const SCALARS: [Scalar; 11] = [
    scalar("bool", Bool, Sign::Unsigned),
    scalar("i8", I8, Sign::Signed),
    scalar("u8", I8, Sign::Unsigned),
    scalar("i16", I16, Sign::Signed),
    scalar("u16", I16, Sign::Unsigned),
    scalar("i32", I32, Sign::Signed),
    scalar("u32", I32, Sign::Unsigned),
    scalar("i64", I64, Sign::Signed),
    scalar("usize", Traced, Sign::Unsigned),
    scalar("f32", F32, Sign::Signed),
    scalar("f64", F64, Sign::Signed),
];

const C_PRELUDE: &str = "#include <stdarg.h>\n#include <stdbool.h>
typedef signed char i8; typedef unsigned char u8; typedef short i16; typedef unsigned short u16;
typedef int i32; typedef unsigned u32; typedef long i64; typedef unsigned long usize;
typedef float f32; typedef double f64;\n";

/// Enough of one type to fill its registers and go on to the stack.
const RUN: usize = 11;

impl Scalar {
    /// Bits that differ with the number. Two in three have the sign bit set.
    fn sample(self, number: usize) -> u64 {
        let whole = if number % 3 == 2 { number as i64 + 1 } else { -2 - number as i64 };
        match self.ty {
            F32 => (whole as f32 / 4.0).to_bits().into(),
            F64 => (whole as f64 / 4.0).to_bits(),
            _ => whole as u64 & self.ty.mask(),
        }
    }

    /// What converting the bits to a `double` gives.
    fn number(self, bits: u64) -> f64 {
        match (self.ty, self.sign) {
            (F32, _) => f32::from_bits(bits as u32).into(),
            (F64, _) => f64::from_bits(bits),
            (ty, Sign::Signed) => ty.sign_extend(bits) as f64,
            (_, Sign::Unsigned) => bits as f64,
        }
    }

    /// The type that C passes in its place after `...`.
    fn promoted(self) -> &'static str {
        match self.ty {
            Bool | I8 | I16 => "int",
            F32 => "double",
            _ => self.name,
        }
    }
}

/// A shared library, which stays loaded.
pub(crate) struct Library(*mut libc::c_void);

impl Library {
    fn build(file: &str, source: &str, compiler: &mut Command) -> Self {
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(file);
        let library = path.with_added_extension("so");
        fs::write(&path, source).unwrap();
        assert!(compiler.arg(&path).arg("-o").arg(&library).status().unwrap().success());
        let name = CString::new(library.to_str().unwrap()).unwrap();
        // SAFETY: the library has no initializer of its own.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) };
        assert!(!handle.is_null());
        Self(handle)
    }

    pub(crate) fn of_c(name: &str, source: &str) -> Self {
        let mut compiler = Command::new(env::var_os("HELPER_CC").unwrap_or("cc".into()));
        compiler.args(["-O2", "-shared", "-fPIC"]);
        Self::build(&format!("{name}.c"), &format!("{C_PRELUDE}{source}"), &mut compiler)
    }

    fn of_rust(name: &str, source: &str) -> Self {
        let mut compiler = Command::new("rustc");
        compiler.args(["-O", "--crate-type=cdylib", "--edition=2021", "-Awarnings"]);
        Self::build(&format!("{name}.rs"), source, &mut compiler)
    }

    pub(crate) fn address(&self, name: &str) -> u64 {
        let symbol = CString::new(name).unwrap();
        // SAFETY: the handle is open.
        let address = unsafe { libc::dlsym(self.0, symbol.as_ptr()) } as u64;
        assert_ne!(address, 0, "{name}");
        address
    }

    fn declaration(&self, name: &str, parameters: &[Scalar], results: &[Scalar]) -> Declaration {
        let address = self.address(name);
        let narrow = parameters.iter().filter(|scalar| Sign::is_needed_by(scalar.ty));
        let signs: Vec<_> = narrow.map(|scalar| scalar.sign).collect();
        let [parameters, results] =
            [parameters, results].map(|list| list.iter().map(|s| s.ty).collect::<Vec<_>>());
        let signature = Signature::new(&parameters, &results);
        Declaration::new(name, signature, Target::Native(address)).with_signs(&signs)
    }
}

/// Calls a helper directly and through a pointer, with arguments that are computed and that are constant, and
/// gives `check` the results each time.
fn call_every_way(
    machine: &mut Machine,
    helper: &Declaration,
    arguments: &[u64],
    mut check: impl FnMut([u64; 2]),
) {
    let (Target::Native(address), signature) = (helper.target, &helper.signature) else {
        panic!("{helper:?}")
    };
    for (target, is_constant) in [helper.target, Target::IndirectNative]
        .into_iter()
        .flat_map(|target| [(target, false), (target, true)])
    {
        let callee = machine.schema.declare(Declaration { target, ..helper.clone() }).unwrap();
        let (types, bits) =
            ([&[I64], &signature.parameters[..]].concat(), [&[address], arguments].concat());
        // Widening the results shows any bits that were left above them.
        let widen = |ty: Type| if ty.is_float() || ty.bits() == 64 { ty } else { I64 };
        let results: Vec<_> = signature.results.iter().copied().map(widen).collect();
        let body = |b: &mut Builder<'_>, parameters: &[Value]| {
            let constants = types.iter().zip(&bits).map(|(&ty, &bits)| b.constant(ty, bits));
            let operands: Vec<_> =
                if is_constant { constants.collect() } else { parameters.into() };
            let before = state(b, 0, &[]);
            let first = b.call_at(callee, &operands[1 - target.address_operands()..], before);
            let mut values = vec![first];
            match (results.len(), helper.failure) {
                (2, Failure::Flag) => values.push(b.constant(signature.results[1], 0)),
                (2, _) => values.push(b.second_result(first)),
                _ => {}
            }
            let values: Vec<_> = (values.into_iter().zip(&signature.results))
                .map(|(value, &ty)| if widen(ty) == ty { value } else { b.zero_extend(I64, value) })
                .collect();
            b.ret(&values);
        };
        let code = machine.define(&types, &results, body);
        check(machine.enter(code, &bits).unwrap());
    }
}

/// A run of each type, and then all the types in turn.
fn argument_lists() -> Vec<Vec<Scalar>> {
    let runs = SCALARS.map(|scalar| vec![scalar; RUN]);
    [&runs[..], &[SCALARS.into(), SCALARS.repeat(5), Vec::new()]].concat()
}

fn for_each(list: &[Scalar], text: impl Fn(usize, Scalar) -> String) -> String {
    list.iter().enumerate().map(|(number, &scalar)| text(number, scalar)).collect()
}

/// The helper `arguments{number}` must store each argument as a `double`, where its first argument points.
fn check_arguments(library: &Library, adjust: impl Fn(Declaration) -> Declaration) {
    let (mut machine, pointer) = (Machine::new(), scalar("i64", I64, Sign::Signed));
    for (number, list) in argument_lists().into_iter().enumerate() {
        let parameters = [&[pointer], &list[..]].concat();
        let helper = adjust(library.declaration(&format!("arguments{number}"), &parameters, &[]));
        let bits: Vec<_> = list.iter().zip(0..).map(|(scalar, at)| scalar.sample(at)).collect();
        let expected: Vec<_> = list.iter().zip(&bits).map(|(s, &bits)| s.number(bits)).collect();
        let found = vec![std::cell::Cell::new(f64::NAN); list.len()];
        let arguments = [&[found.as_ptr() as u64], &bits[..]].concat();
        call_every_way(&mut machine, &helper, &arguments, |_| {
            let found: Vec<_> = found.iter().map(|cell| cell.replace(f64::NAN)).collect();
            assert_eq!(found, expected, "{helper:?}");
        });
    }
}

#[test]
fn arguments_of_every_type_arrive_in_registers_and_on_the_stack() {
    let (mut c, mut rust) = (String::new(), String::new());
    for (number, list) in argument_lists().iter().enumerate() {
        let parameters = for_each(list, |at, scalar| format!(", {} a{at}", scalar.name));
        let body = for_each(list, |at, _| format!("out[{at}] = a{at};"));
        c += &format!("void arguments{number}(double *out{parameters}) {{ {body} }}\n");
        let parameters = for_each(list, |at, scalar| format!(", a{at}: {}", scalar.name));
        let body = for_each(list, |at, scalar| {
            format!(
                "*out.add({at}) = a{at}{} as f64;",
                if scalar.ty == Bool { " as i32" } else { "" }
            )
        });
        rust += &format!(
            "#[no_mangle] unsafe extern \"C\" fn arguments{number}(out: *mut f64{parameters}) {{ {body} }}\n"
        );
    }
    for library in [Library::of_c("arguments", &c), Library::of_rust("arguments", &rust)] {
        check_arguments(&library, |helper| helper);
    }
}

/// Stable Rust cannot define a variadic function.
#[test]
fn a_variadic_function_finds_arguments_of_every_type() {
    let mut c = String::new();
    for (number, list) in argument_lists().iter().enumerate() {
        let body = for_each(list, |at, s| format!("out[{at}] = va_arg(list, {});", s.promoted()));
        c += &format!(
            "void arguments{number}(double *out, ...) {{ va_list list; va_start(list, out); {body} va_end(list); }}\n"
        );
    }
    check_arguments(&Library::of_c("variadic", &c), |helper| helper.variadic_after(1));
}

#[test]
fn a_fixed_float_of_a_variadic_function_stays_single() {
    let source = "double sum(float first, ...) {
        va_list list; va_start(list, first); double second = va_arg(list, double); va_end(list);
        return first + second;
    }";
    let [.., single, double] = SCALARS;
    let helper = Library::of_c("fixed", source).declaration("sum", &[single; 2], &[double]);
    let arguments = [1.5f32, 0.25].map(|number| number.to_bits().into());
    call_every_way(&mut Machine::new(), &helper.variadic_after(1), &arguments, |[sum, _]| {
        assert_eq!(f64::from_bits(sum), 1.75);
    });
}

#[test]
fn snprintf_prints_a_double_although_it_is_not_declared_variadic() {
    let signature = Signature::new(&[I64, I64, I64, F64], &[I32]);
    let helper =
        Declaration::new("snprintf", signature, Target::Native(libc::snprintf as *const () as u64));
    let mut buffer = [0u8; 16];
    let text = buffer.as_mut_ptr();
    let arguments = [text as u64, 16, c"%g".as_ptr() as u64, 2.5f64.to_bits()];
    call_every_way(&mut Machine::new(), &helper, &arguments, |[length, _]| {
        // SAFETY: `snprintf` has ended the text within the buffer.
        assert_eq!((length, unsafe { CStr::from_ptr(text.cast()) }), (3, c"2.5"));
    });
}

#[unsafe(naked)]
extern "C" fn read_al() -> u64 {
    naked_asm!("movzx eax, al", "ret")
}

/// Most variadic functions only ask whether it is zero, so garbage there often goes unnoticed.
#[test]
fn al_holds_the_number_of_vector_registers() {
    for (floats, expected) in [(0, 0), (1, 1), (8, 8), (RUN, 8)] {
        let signature = Signature::new(&[vec![I64], vec![F64; floats]].concat(), &[I64]);
        let helper = Declaration::new("al", signature, Target::Native(read_al as *const () as u64));
        call_every_way(&mut Machine::new(), &helper, &vec![0; 1 + floats], |[al, _]| {
            assert_eq!(al, expected);
        });
    }
}

#[test]
fn every_pair_of_results_comes_back_in_both_layouts() {
    let pairs = || SCALARS.into_iter().flat_map(|first| SCALARS.map(|second| [first, second]));
    let name = |[first, second]: [Scalar; 2], layout: Pair| {
        format!("{}_{}_{}", layout.name(), first.name, second.name)
    };
    let (mut c, mut rust) = (String::new(), "#[repr(C, align(8))] struct Word<T>(T);\n".to_owned());
    for (pair, layout) in pairs().flat_map(|pair| Pair::ALL.map(|layout| (pair, layout))) {
        let (name, [a, b]) = (name(pair, layout), pair.map(|scalar| scalar.name));
        let (alignment, field, value) = match layout {
            Pair::Packed => ("", b.to_owned(), "b"),
            Pair::Words => ("_Alignas(8)", format!("Word<{b}>"), "Word(b)"),
        };
        c += &format!(
            "struct {name} {{ {a} a; {alignment} {b} b; }};
            struct {name} {name}({b} b, {a} a) {{ return (struct {name}){{ a, b }}; }}\n"
        );
        rust += &format!(
            "#[repr(C)] struct R{name}({a}, {field});
            #[no_mangle] extern \"C\" fn {name}(b: {b}, a: {a}) -> R{name} {{ R{name}(a, {value}) }}\n"
        );
    }
    for library in [Library::of_c("pairs", &c), Library::of_rust("pairs", &rust)] {
        let machine = &mut Machine::new();
        for (pair @ [first, second], layout) in pairs().flat_map(|p| Pair::ALL.map(|l| (p, l))) {
            let helper = library.declaration(&name(pair, layout), &[second, first], &pair);
            let (helper, [a, b]) = (helper.with_pair(layout), [first.sample(1), second.sample(3)]);
            let mut expect = |helper: &Declaration, b: u64, expected: [u64; 2]| {
                call_every_way(machine, helper, &[b, a], |found| {
                    assert_eq!(found, expected, "{helper:?}");
                });
            };
            expect(&helper, b, [a, b]);
            if !second.ty.is_float() {
                let fallible = helper.with_failure(Failure::Flag);
                expect(&fallible, 0, [a, 0]);
                expect(&fallible, b, [EXITED, 0]);
            }
        }
    }
}

#[test]
fn a_narrow_result_loses_the_bits_that_its_helper_left_above_it() {
    let (integers, word) = (&SCALARS[1..7], scalar("i64", I64, Sign::Signed));
    let c = for_each(integers, |_, Scalar { name, .. }| {
        format!("{name} to_{name}(i64 x) {{ return x; }}\n")
    });
    let rust = for_each(integers, |_, Scalar { name, .. }| {
        format!("#[no_mangle] extern \"C\" fn to_{name}(x: i64) -> {name} {{ x as _ }}\n")
    });
    for library in [Library::of_c("narrow", &c), Library::of_rust("narrow", &rust)] {
        for &scalar in integers {
            let helper = library.declaration(&format!("to_{}", scalar.name), &[word], &[scalar]);
            call_every_way(&mut Machine::new(), &helper, &[u64::MAX], |[result, _]| {
                assert_eq!(result, scalar.ty.mask());
            });
        }
    }
}

#[test]
fn a_declaration_that_leaves_a_sign_or_a_layout_open_is_refused_with_the_way_to_write_it() {
    let refusal = |declaration| Schema::new().declare(declaration).err().map(|e| e.to_string());
    for target in [Target::Native(1), Target::IndirectNative] {
        let declare = |parameters: &[Type], results: &[Type]| {
            Declaration::new("f", Signature::new(parameters, results), target)
        };
        for (declaration, advice) in [
            (declare(&[I8], &[]), ".with_signs("),
            (declare(&[I64, I16], &[]), ".with_signs("),
            (declare(&[I8, I16], &[]).with_signs(&[Sign::Signed]), "each i8 or i16"),
            (declare(&[], &[I32, Bool]), ".with_pair("),
            (declare(&[], &[F32, F32]), ".with_pair("),
            (declare(&[I64], &[]).variadic_after(2), "fixed parameters"),
        ] {
            assert!(refusal(declaration).unwrap().contains(advice), "{advice}");
        }
        assert_eq!(refusal(declare(&[Bool, I32], &[I8, I64])), None);
    }
    let compiled = Signature::new(&[I8], &[I32, Bool]);
    assert_eq!(refusal(Declaration::new("f", compiled, Target::IndirectCompiled)), None);
}

#[test]
fn text_that_leaves_a_sign_open_is_read_and_its_calls_are_refused_until_that_is_stated() {
    let text = "declare f(i8) = native(0x1000)\n\nfunction g() {\n    call f(-1)\n    return\n}\n";
    let (mut module, mut machine) = (Module::parse(text).unwrap(), Machine::new());
    assert_eq!(module.to_string(), text);
    let function = module.definitions[0].function.clone();
    let error =
        machine.compiler.compile(&mut function.clone(), &module.schema, &mut ()).unwrap_err();
    assert!(
        matches!(error.place, Place::Instruction(_)) && error.to_string().contains("signs(signed)")
    );

    let callee = module.schema.callees().next().unwrap().0;
    let prototype = Prototype { signs: vec![Sign::Signed], ..Prototype::default() };
    module.set_prototype(callee, prototype).unwrap();
    assert!(module.to_string().starts_with("declare f(i8) = native(0x1000) signs(signed)\n"));
    machine.compiler.compile(&mut function.clone(), &module.schema, &mut ()).unwrap();
}
