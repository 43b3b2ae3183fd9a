//! Runs a case as written and natively, and compares the runs.

use std::cell::Cell;

use ripcord_core::ir::text::Printer;
use ripcord_core::ir::{Function, Opcode, Type};
use ripcord_core::{Code, Compiler, Options, Remark};

use super::case::Case;
use super::count::Release;
use super::heap::Heap;
use super::interpret::Interpreter;
use super::language::HeapLanguage;
use super::layout::WORD_BYTES;
use super::liveness::Liveness;
use super::native::{Context, Installed};
use super::show::Shown;
use super::{Collector, Failure};

const HEAP_WORDS: usize = 1 << 22;
/// For each native run, how many allocations in a hundred collect. Some faults need an object that is still young.
const EAGERNESS: [usize; 2] = [100, 30];

/// What a heap has counted in a run.
#[derive(Clone, Copy, Default, Debug)]
pub struct Tally {
    /// The objects and boxes that the code and its exits made.
    pub allocations: usize,
    /// The barriers that ran, of those that core placed.
    pub barriers: usize,
    /// The finalizers that ran at an exact moment.
    pub finalizers: usize,
    /// The objects that exits made.
    pub rebuilt_objects: usize,
    /// The boxes that exits made.
    pub rebuilt_boxes: usize,
    /// The exits from inlined code.
    pub inlined_exits: usize,
    /// The exits that took the frames of compiled callers.
    pub taken_callers: usize,
    /// The calls from outside that went through an entry pointer.
    pub pointer_calls: usize,
}

/// A case on which all runs agreed.
#[derive(Debug)]
pub struct Report {
    /// What each run did.
    pub events: Vec<String>,
    /// What the passes did to all the functions.
    pub remarks: Vec<Remark>,
    /// What came of that in a native run.
    pub tally: Tally,
    /// By opcode, whether the program ran one as written.
    pub(super) reached: [bool; Opcode::ALL.len()],
}

/// Memory for a heap, and a compiler. Reuse it: each run starts afresh.
pub struct Harness {
    words: Vec<u64>,
    compiler: Compiler,
}

impl Default for Harness {
    fn default() -> Self {
        let features = ripcord_host_linux::cpu_features();
        let options = Options { features, check_allocation: true.into(), ..Options::default() };
        Self { words: vec![0; HEAP_WORDS], compiler: Compiler::new(options) }
    }
}

/// A way to run a program on a heap.
trait Engine<'a> {
    fn heap(&mut self) -> &mut Heap<'a>;

    /// Gives the function's result, unless it exits.
    fn call(&mut self, function: usize, arguments: &[u64]) -> Option<u64>;

    /// Makes the case's calls one after another. Gives their events, or the first fault.
    fn run(&mut self, case: &Case) -> Result<Vec<String>, String> {
        for call in &case.calls {
            let (signature, heap) =
                (case.program.functions[call.function].signature(), self.heap());
            let references = signature.parameters.iter().filter(|ty| ty.is_reference());
            let mut records: Vec<_> = references.map(|_| heap.new_record()).collect();
            heap.collect(&mut records, false);
            let (mut numbers, mut unused) = (call.numbers.iter(), records.iter());
            let arguments = signature.parameters.iter().filter_map(|&ty| match ty {
                _ if ty.is_reference() => unused.next().copied(),
                Type::F64 => numbers.next().map(|&number| (number as f64).to_bits()),
                _ => numbers.next().map(|&number| number as u64 & ty.mask()),
            });
            let result = self.call(call.function, &arguments.collect::<Vec<_>>());
            let heap = self.heap();
            if let Some(bits) = result {
                let ty = signature.results.first().copied();
                heap.show("return", ty.map(|ty| Shown::Value(ty, bits)).as_slice());
                records.extend(ty.filter(|ty| ty.is_reference()).map(|_| bits));
            }
            heap.finish_call(records);
            heap.fault.take().map_or(Ok(()), Err)?;
        }
        Ok(std::mem::take(&mut self.heap().events))
    }
}

impl Heap<'_> {
    /// Gives up the references that the harness holds, makes every check, and shows what is left.
    fn finish_call(&mut self, held: Vec<u64>) {
        if self.collector == Collector::Counting {
            held.into_iter().for_each(|reference| self.release(reference, Release::Unordered));
            self.audit();
        }
        self.collect(&mut Vec::<u64>::new(), true);
        self.check_poison();
        let ty = self.collector.reference();
        let roots =
            self.root_slots().map(|(slot, _)| Shown::Value(ty, self.read(slot, WORD_BYTES as u32)));
        self.show("roots", &roots);
    }
}

impl<'a> Engine<'a> for Interpreter<'a> {
    fn heap(&mut self) -> &mut Heap<'a> {
        &mut self.heap
    }

    fn call(&mut self, function: usize, arguments: &[u64]) -> Option<u64> {
        self.enter(function, arguments)
    }
}

impl<'a> Engine<'a> for Context<'a> {
    fn heap(&mut self) -> &mut Heap<'a> {
        &mut self.heap
    }

    fn call(&mut self, function: usize, arguments: &[u64]) -> Option<u64> {
        // SAFETY: the harness runs a case natively only once the interpreter has found no fault in it.
        unsafe { self.enter(function, arguments) }
    }
}

fn compare(expected: &[String], found: &[String]) -> Result<(), String> {
    let mut numbers = 0..expected.len().max(found.len());
    let Some(number) = numbers.find(|&number| expected.get(number) != found.get(number)) else {
        return Ok(());
    };
    let [expected, found] =
        [expected, found].map(|events| events.get(number).map_or("nothing", String::as_str));
    Err(format!("event {number} differs\n  as written: {expected}\n  compiled:   {found}"))
}

struct Compiled {
    /// As they are once lowered.
    functions: Vec<Function>,
    codes: Vec<Code>,
    remarks: Vec<Remark>,
}

impl Harness {
    fn compile(&mut self, case: &Case) -> Result<Compiled, Failure> {
        self.compiler.options.passes = case.passes;
        self.compiler.options.check_promises = case.checks_promises.into();
        // Costs are kept by a callee's number, which means something else in each case.
        self.compiler.inlining = Default::default();
        let (program, mut remarks) = (&case.program, Vec::new());
        let mut functions = program.functions.clone();
        let compile = |(number, function)| {
            let code = self.compiler.compile(function, &program.schema, &mut HeapLanguage(program));
            remarks.extend(self.compiler.log().remarks());
            code.map_err(|error| Failure::Refused(number, error))
        };
        let codes = functions.iter_mut().enumerate().map(compile).collect::<Result<_, _>>()?;
        Ok(Compiled { functions, codes, remarks })
    }

    /// The text of a case's functions, once they are optimized and lowered.
    pub fn lowered(&mut self, text: &str) -> anyhow::Result<String> {
        let case = Case::parse(text)?;
        let Compiled { functions, .. } = self.compile(&case)?;
        Ok(functions
            .iter()
            .map(|function| Printer::new(function, &case.program.schema).to_string())
            .collect())
    }

    /// Runs the case that the text describes.
    pub fn run(&mut self, text: &str) -> Result<Report, Failure> {
        let case = Case::parse(text).map_err(|error| Failure::Undefined(format!("{error:#}")))?;
        let Compiled { codes, remarks, .. } = self.compile(&case)?;
        let (words, is_exact) =
            (Cell::from_mut(&mut self.words[..]).as_slice_of_cells(), case.has_drops());
        let new_heap = |eagerness| {
            let mut heap =
                Heap::new(words, &case.program.schema, &case.layouts, case.collector, eagerness);
            heap.is_exact = is_exact;
            heap
        };
        let functions = case.program.functions.iter().filter(|_| is_exact);
        let liveness: Vec<_> = functions.map(Liveness::new).collect();
        let mut interpreter = Interpreter::new(&case.program, &liveness, new_heap(EAGERNESS[0]));
        let events = interpreter
            .run(&case)
            .map_err(|fault| Failure::Undefined(format!("as written: {fault}")))?;

        let mut installed = Installed::new(codes, &case.program.functions)
            .map_err(|error| Failure::Native(error.to_string()))?;
        let mut tally = Tally::default();
        let runs = if case.collector == Collector::Counting { 1 } else { EAGERNESS.len() };
        for &eagerness in &EAGERNESS[..runs] {
            let mut context = Context::new(&mut installed, new_heap(eagerness));
            context
                .run(&case)
                .and_then(|found| compare(&events, &found))
                .map_err(Failure::Native)?;
            tally = context.heap.tally;
        }
        Ok(Report { events, remarks, tally, reached: interpreter.reached })
    }
}
