//! What retpolines, return thunks and blinding leave in the code of generated programs.

use std::collections::HashSet;

use ripcord_core::ir::text::{Module, Printer};
use ripcord_core::ir::{Form, Function, Opcode, Schema, Signature, Type};
use ripcord_core::runtime::{
    ContextSource, Embedder, Exit, Outcome, Runtime, RuntimeError, Thread,
};
use ripcord_core::{Code, Compiler, Options};
use ripcord_host_linux::LinuxHost;
use ripcord_host_test::{Call, Harness, Program, Recipe};

const SECRET: u64 = 0x243f_6a88_85a3_08d3;

/// The text of each machine instruction, and then of each line of data.
fn lines(code: &Code, function: &Function, schema: &Schema) -> Vec<String> {
    let listing = code.disassemble(&Printer::new(function, schema)).to_string();
    let lines = listing.lines().filter_map(|line| line.split(';').next()?.trim().split_once("  "));
    lines.map(|(_offset, text)| text.trim().to_owned()).collect()
}

/// Counts the indirect calls and jumps, and the returns that are not predicted to go to a trap.
fn bare_branches(lines: &[String]) -> usize {
    let is_bare = |&(index, line): &(usize, &String)| {
        let words: Vec<_> =
            line.split(' ').filter(|word| !["rep", "addr32"].contains(word)).collect();
        match words[0] {
            "call" | "jmp" => !words.last().unwrap().starts_with('.'),
            "ret" => {
                // After the capture, only the stack is put right.
                let mends = |line: &&String| {
                    ["leave", "lea rsp", "push"].iter().any(|start| line.starts_with(start))
                };
                let mut before = lines[..index].iter().rev().skip_while(mends).map(String::as_str);
                let is_captured =
                    before.next() == Some("int3") && before.next().unwrap().starts_with("call .");
                !is_captured || lines[index + 1] != "int3"
            }
            _ => false,
        }
    };
    lines.iter().enumerate().filter(is_bare).count()
}

/// The low and high halves of the program's constants, and its offsets, where those take over 16 bits.
///
/// The compiler has masks of its own, and sizes of frames, so runs of ones or of zeros are left out.
fn large_numbers(program: &Program) -> HashSet<u32> {
    let mut numbers = HashSet::new();
    for function in &program.functions {
        let edges = function.blocks().flat_map(|block| function.successors(block));
        let mut operands: Vec<_> = edges.flat_map(|(_, arguments)| arguments).collect();
        for &value in function.blocks().flat_map(|block| function.body(block)) {
            let instruction = &function[value];
            operands.extend(function.operands(instruction));
            let form = instruction.opcode.form();
            if instruction.opcode.is_atomic() && form != Form::Empty
                || matches!(
                    form,
                    Form::Load | Form::Store | Form::Exchange | Form::Address | Form::Prefetch
                )
            {
                numbers.insert(instruction.offset() as u32);
            }
        }
        let constants = operands.into_iter().map(|&operand| &function[operand]);
        for constant in constants.filter(|operand| operand.opcode == Opcode::Constant) {
            numbers.extend([constant.bits() as u32, (constant.bits() >> 32) as u32]);
        }
    }
    let changes = |number: u32| (number ^ number >> 1).count_ones();
    numbers.retain(|&number| !(-0x8000..=0xffff).contains(&(number as i32)) && changes(number) > 2);
    numbers
}

/// Counts those of the numbers that are an immediate, a displacement, or half of one or of a word of data.
fn exposed_numbers(lines: &[String], code: &Code, numbers: &HashSet<u32>) -> usize {
    let mut found = Vec::new();
    for line in lines {
        for (start, _) in line.match_indices("0x") {
            let digits = line[start + 2..].split(|digit: char| !digit.is_ascii_hexdigit()).next();
            let word = u64::from_str_radix(digits.unwrap(), 16).unwrap();
            let word = if line[..start].ends_with('-') { word.wrapping_neg() } else { word };
            found.extend([word as u32, (word >> 32) as u32]);
        }
    }
    let data =
        lines.iter().filter_map(|line| line.strip_prefix("data")).map(str::len).sum::<usize>()
            / " 00".len();
    let pool = &code.bytes()[code.bytes().len() - data..];
    found.extend(pool.as_rchunks().1.iter().map(|&half| u32::from_le_bytes(half)));
    found.iter().filter(|number| numbers.contains(number)).count()
}

/// The bare branches and the exposed numbers in a program's code.
fn weaknesses(harness: &mut Harness, program: &Program, options: Options) -> [usize; 2] {
    let (lowered, codes) = harness.compile(program, options).unwrap();
    let (numbers, mut counts) = (large_numbers(program), [0; 2]);
    for (function, code) in lowered.functions.iter().zip(&codes) {
        let lines = lines(code, function, &lowered.schema);
        counts[0] += bare_branches(&lines);
        counts[1] += exposed_numbers(&lines, code, &numbers);
    }
    counts
}

#[test]
fn hardened_programs_agree_with_the_oracle_and_expose_nothing() {
    const CASES: usize = 400;
    let (mut harness, mut unhardened) = (Harness::new().unwrap(), [0; 2]);
    for seed in 0..CASES as u64 {
        let case = Recipe::new(seed, &mut harness).unwrap().case();
        let options = case.options.hardened(SECRET ^ seed);
        assert_eq!(weaknesses(&mut harness, &case.program, options), [0, 0], "seed {seed}");
        let outcome = harness.run(&case.program, &case.calls, options);
        outcome.unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
        if seed % 8 == 0 {
            let options = harness.options();
            let found = weaknesses(&mut harness, &case.program, options);
            unhardened = [0, 1].map(|kind| unhardened[kind] + found[kind]);
        }
    }
    assert!(
        unhardened.iter().all(|&count| count > CASES / 8),
        "the search finds only {unhardened:?}"
    );
}

#[test]
fn large_offsets_are_blinded_from_every_kind_of_base() {
    let text = "pinned 2
        function f(compressed: i32, index: i64) -> i64 {
            stack buffer: 80000
            store [compressed - 0x123450], 5
            far = sub pinned(1), 0x234560
            old = atomic_add [far + 0x234560], 2
            prefetch [far + 0x345670]
            element = address [pinned(1) + index*8 - 0x456780]
            new = load.i64 [element]
            volatile_store [slot(buffer) + 0x12340], new
            kept = volatile_load.i64 [slot(buffer) + 0x12340]
            product = mul old, kept
            return product
        }";
    let Module { schema, mut definitions } = Module::parse(text).unwrap();
    let program =
        Program { schema, functions: vec![definitions.remove(0).function], ..Program::default() };
    let mut harness = Harness::new().unwrap();
    let (plain, hardened) = (harness.options(), harness.options().hardened(SECRET));
    assert!(weaknesses(&mut harness, &program, plain)[1] >= 2);
    assert_eq!(weaknesses(&mut harness, &program, hardened), [0, 0]);
    let report =
        harness.run(&program, &[Call::new(0, &[0x123450, 0x456780 / 8])], hardened).unwrap();
    assert!(report.trace.to_string().contains("return 35"), "{}", report.trace);
}

#[test]
fn blinded_bytes_depend_on_the_secret_and_on_the_compile() {
    let text = "function f(x: i64) -> i64 {\n y = xor x, 0x3c909090\n return y\n }";
    let module = Module::parse(text).unwrap();
    let compile = |compiler: &mut Compiler| {
        let mut function = module.definitions[0].function.clone();
        compiler.compile(&mut function, &module.schema, &mut ()).unwrap().bytes().to_vec()
    };
    let [mut one, mut same, mut other] = [1, 1, 2]
        .map(|secret| Compiler::new(Options { blinding: Some(secret), ..Options::default() }));
    let first = compile(&mut one);
    assert_eq!(compile(&mut same), first);
    assert_ne!(compile(&mut other), first);
    assert_ne!(compile(&mut one), first);
}

#[repr(C)]
struct Machine(Thread);

// SAFETY: the thread is the first field of a `repr(C)` type.
unsafe impl Embedder for Machine {
    fn exit(&mut self, _: &Exit) -> Outcome {
        Outcome::Abandon
    }
}

#[test]
fn a_hardened_runtime_hardens_its_entry_pointers() {
    let runtimes = [
        Runtime::new(LinuxHost::new().unwrap()),
        Runtime::hardened(LinuxHost::new().unwrap(), SECRET),
    ];
    let bare = runtimes.map(Result::unwrap).map(|mut runtime| {
        let (entry, signature) =
            (runtime.create_entry(None).unwrap(), Signature::new(&[Type::I64; 8], &[]));
        let context = ContextSource::<Machine>::FirstArgument;
        let pointer =
            runtime.create_entry_pointer(entry, &signature, context, |_, _| [0; 2]).unwrap();
        let thunk = runtime.code(runtime.find(pointer.address()).unwrap().0).unwrap();
        bare_branches(&lines(thunk, &Function::new(), &Schema::new()))
    });
    assert_eq!(bare, [1, 0]);
}

#[test]
fn a_hardened_runtime_refuses_code_that_lacks_any_mitigation() {
    let mut runtime = Runtime::hardened(LinuxHost::new().unwrap(), SECRET).unwrap();
    let all = runtime.options();
    let mut install = |options| {
        let (schema, mut function) = (Schema::new(), Function::new());
        function.build(&schema, "nothing", &Signature::default()).ret(&[]);
        let code = Compiler::new(options).compile(&mut function, &schema, &mut ()).unwrap();
        runtime.install(code, runtime.ticket()).err()
    };
    assert_eq!(install(all), None);
    for options in [
        Options { retpolines: false, ..all },
        Options { return_thunks: false, ..all },
        Options { blinding: None, ..all },
    ] {
        assert_eq!(install(options), Some(RuntimeError::NotHardened));
    }
}
