//! Replays descriptions into Cranelift, set up as an embedder who cares for compile time would.
//!
//! - It optimizes (`opt_level=speed`), as Ripcord does, for the same processor extensions, and keeps
//!   frame pointers as Ripcord does.
//! - Its verifier, its pass timers and its unwind tables are off. Ripcord's verifier stays on.
//! - Its context and its builder's context are reused. Blocks are sealed as early as they can be, and
//!   a callee is imported only by a function that calls it.
//! - Memory accesses are trusted, so they need no trap records. Calls carry no stack maps.
//! - Timing stops at the code buffer: neither compiler relocates or installs.
//!
//! Cranelift has no frame states. A guard is a branch to a cold block, which passes the position and
//! the state's values to a call and returns its result. That is code where Ripcord writes metadata, so
//! the guarded ratios compare two ways to get a job done, and only the plain ones compare like with like.

use anyhow::{Result, anyhow};
use cranelift_codegen::Context;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{
    AbiParam, Block, ExtFuncData, ExternalName, FuncRef, InstBuilder, MemFlagsData, Signature,
    UserExternalName, Value,
};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use ripcord_core::CpuFeatures;
use ripcord_host_linux::cpu_features;

use crate::description::{CALLEES, Operator, PARAMETERS, Relation, Step, gather};
use crate::{Contender, Description};

const SETTINGS: [(&str, &str); 4] = [
    ("opt_level", "speed"),
    ("enable_verifier", "false"),
    ("unwind_info", "false"),
    ("preserve_frame_pointers", "true"),
];

/// Cranelift's names for each extension, with those that it wants before it will use that one.
const EXTENSIONS: [(CpuFeatures, &[&str]); 7] = [
    (CpuFeatures::POPCNT, &["has_sse42", "has_popcnt"]),
    (CpuFeatures::LZCNT, &["has_lzcnt"]),
    (CpuFeatures::BMI1, &["has_bmi1"]),
    (CpuFeatures::BMI2, &["has_bmi2"]),
    (CpuFeatures::SSE41, &["has_sse3", "has_ssse3", "has_sse41"]),
    (CpuFeatures::AVX, &["has_avx"]),
    (CpuFeatures::FMA, &["has_fma"]),
];

/// The number of the callee that guards leave through.
const EXIT: usize = CALLEES;

/// Cranelift, set up for this processor.
pub struct Cranelift {
    isa: OwnedTargetIsa,
    context: Context,
    builder_context: FunctionBuilderContext,
    replay: Replay,
}

impl Cranelift {
    /// Chooses the target and the settings.
    pub fn new() -> Result<Self> {
        let mut shared = settings::builder();
        SETTINGS.iter().try_for_each(|(name, value)| shared.set(name, value))?;
        let mut target = isa::lookup_by_name("x86_64-unknown-linux-gnu")?;
        for (_, names) in EXTENSIONS.iter().filter(|(feature, _)| cpu_features().contains(*feature))
        {
            names.iter().try_for_each(|name| target.enable(name))?;
        }
        Ok(Self {
            isa: target.finish(settings::Flags::new(shared))?,
            context: Context::new(),
            builder_context: FunctionBuilderContext::new(),
            replay: Replay::default(),
        })
    }

    /// Checks the IR that is built for a function, which the measured runs take on trust.
    pub fn verify(&mut self, description: &Description) -> Result<()> {
        self.build(description);
        Ok(self.context.verify(&*self.isa)?)
    }

    fn build(&mut self, description: &Description) {
        self.context.clear();
        describe_words(&mut self.context.func.signature, PARAMETERS);
        let mut b = FunctionBuilder::new(&mut self.context.func, &mut self.builder_context);
        self.replay.start(&mut b, description);
        description.steps.iter().for_each(|step| self.replay.step(&mut b, step));
        b.finalize(self.isa.frontend_config());
    }
}

impl Contender for Cranelift {
    fn compile(&mut self, description: &Description) -> Result<usize> {
        self.build(description);
        let code = self.context.compile(&*self.isa, &mut ControlPlane::default());
        Ok(code.map_err(|error| anyhow!(error.inner))?.code_buffer().len())
    }
}

fn describe_words(signature: &mut Signature, count: usize) {
    signature.call_conv = CallConv::SystemV;
    signature.params.resize(count, AbiParam::new(I64));
    signature.returns.push(AbiParam::new(I64));
}

/// What the description's numbers stand for, in the function being built.
#[derive(Default)]
struct Replay {
    values: Vec<Value>,
    variables: Vec<Variable>,
    blocks: Vec<Block>,
    callees: [Option<FuncRef>; CALLEES + 1],
}

impl Replay {
    fn start(&mut self, b: &mut FunctionBuilder<'_>, description: &Description) {
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        enter(b, entry);
        self.values.clear();
        self.values.extend(b.block_params(entry));
        self.variables.clear();
        self.variables.extend((0..description.locals).map(|_| b.declare_var(I64)));
        self.blocks.clear();
        self.blocks.extend((0..description.labels).map(|_| b.create_block()));
        self.callees.fill(None);
    }

    fn step(&mut self, b: &mut FunctionBuilder<'_>, step: &Step) {
        let Self { values, variables, blocks, callees } = self;
        let trusted = MemFlagsData::trusted();
        match *step {
            Step::Constant(number) => values.push(b.ins().iconst(I64, number)),
            Step::Get(local) => values.push(b.use_var(variables[local.0])),
            Step::Set(local, value) => b.def_var(variables[local.0], values[value.0]),
            Step::Binary(operator, left, right) => {
                values.push(binary(b, operator, values[left.0], values[right.0]));
            }
            Step::Compare(relation, left, right) => {
                values.push(b.ins().icmp(condition(relation), values[left.0], values[right.0]));
            }
            Step::Load { base, offset } => {
                values.push(b.ins().load(I64, trusted, values[base.0], offset));
            }
            Step::Store { base, offset, value } => {
                b.ins().store(trusted, values[value.0], values[base.0], offset);
            }
            Step::Call(ref operands) => {
                let (arguments, count) = (gather(operands, values), operands.len());
                values.push(call(b, &mut callees[count - 1], &arguments[..count]));
            }
            Step::Guard { condition, position } => {
                self.guard(b, self.values[condition.0], position)
            }
            Step::Start(label) => enter(b, blocks[label.0]),
            Step::StartLoop(label) => b.switch_to_block(blocks[label.0]),
            Step::Jump(label) => _ = b.ins().jump(blocks[label.0], &[]),
            Step::Repeat(label) => {
                b.ins().jump(blocks[label.0], &[]);
                b.seal_block(blocks[label.0]);
            }
            Step::Branch { condition, if_true, if_false } => {
                b.ins().brif(values[condition.0], blocks[if_true.0], &[], blocks[if_false.0], &[]);
            }
            Step::Return(value) => _ = b.ins().return_(&[values[value.0]]),
        }
    }

    fn guard(&mut self, b: &mut FunctionBuilder<'_>, condition: Value, position: u32) {
        let (passed, failed) = (b.create_block(), b.create_block());
        b.set_cold_block(failed);
        b.ins().brif(condition, passed, &[], failed, &[]);
        enter(b, failed);
        // The arguments borrow the end of `values`, to save an allocation.
        let first = self.values.len();
        self.values.push(b.ins().iconst(I64, i64::from(position)));
        self.values.extend(self.variables.iter().map(|&variable| b.use_var(variable)));
        let result = call(b, &mut self.callees[EXIT], &self.values[first..]);
        self.values.truncate(first);
        b.ins().return_(&[result]);
        enter(b, passed);
    }
}

fn enter(b: &mut FunctionBuilder<'_>, block: Block) {
    b.switch_to_block(block);
    b.seal_block(block);
}

fn call(b: &mut FunctionBuilder<'_>, callee: &mut Option<FuncRef>, arguments: &[Value]) -> Value {
    let callee = *callee.get_or_insert_with(|| {
        let mut signature = Signature::new(CallConv::SystemV);
        describe_words(&mut signature, arguments.len());
        let signature = b.import_signature(signature);
        let name = UserExternalName::new(0, arguments.len() as u32);
        let name = ExternalName::user(b.func.declare_imported_user_function(name));
        b.import_function(ExtFuncData { name, signature, colocated: false, patchable: false })
    });
    let call = b.ins().call(callee, arguments);
    b.inst_results(call)[0]
}

fn binary(b: &mut FunctionBuilder<'_>, operator: Operator, left: Value, right: Value) -> Value {
    match operator {
        Operator::Add => b.ins().iadd(left, right),
        Operator::Subtract => b.ins().isub(left, right),
        Operator::Multiply => b.ins().imul(left, right),
        Operator::And => b.ins().band(left, right),
        Operator::Or => b.ins().bor(left, right),
        Operator::Xor => b.ins().bxor(left, right),
        Operator::ShiftLeft => b.ins().ishl(left, right),
        Operator::ShiftRight => b.ins().ushr(left, right),
    }
}

fn condition(relation: Relation) -> IntCC {
    match relation {
        Relation::Equal => IntCC::Equal,
        Relation::Less => IntCC::SignedLessThan,
        Relation::Below => IntCC::UnsignedLessThan,
    }
}
