//! Writes the machine code of allocated steps, and the tables that say where things ended up.

mod arithmetic;
mod atomics;
mod conditions;
mod control;
mod frame;
mod loops;
mod moves;
mod native;
mod sites;
mod suspension;

use self::frame::Frame;
use self::loops::Rotation;
use self::sites::Sites;
use super::assembler::{Address, Assembler, Label, LoopStart, Mark, Place, Size};
use super::recipe::{AddressMode, Base, Recipe, Source};
use super::{CpuFeatures, MachineCode, Origin, Selector, abi};
use crate::ir::{Block, EdgeId, Error, Function, Schema, SiteId, StackSlot, Value};
use crate::list::List;
use crate::regalloc::{Allocation, Edit, Input, Location, Placement, Program, Register, Step};
use crate::table::Table;

/// The compiler's options that change what is emitted.
#[derive(Clone, Copy)]
pub(crate) struct EmitOptions {
    pub(crate) features: CpuFeatures,
    pub(crate) stress: bool,
    pub(crate) origins: bool,
    pub(crate) integer_only: bool,
    pub(crate) landing_pads: bool,
    pub(crate) retpolines: bool,
    pub(crate) return_thunks: bool,
    pub(crate) guard_page_checks: bool,
}

#[derive(Default)]
pub(crate) struct Emitter {
    pub(crate) code: MachineCode,
    assembler: Assembler,
    sites: Sites,
    /// Each stack slot's offset from the frame pointer.
    slot_offsets: Table<StackSlot, i32>,
    /// Where a jump to each block really goes. One that only jumps on is not emitted.
    destinations: Table<Block, Block>,
    /// Edges whose moves, or landing pads, go after the last block.
    split_edges: List<(Label, EdgeId, Value)>,
    edge_labels: List<Label>,
    /// For the latest loop of each depth.
    rotations: List<Option<Rotation>>,
    origins: List<(Mark, Value)>,
}

/// How far emission has come in the lists that are in the order of the steps.
#[derive(Clone, Copy)]
struct Position<'a> {
    /// The addresses of the steps to come, last first.
    modes: &'a [AddressMode],
    edits: &'a [(u32, Edit)],
    placements: &'a [Placement],
}

struct Emission<'a> {
    asm: &'a mut Assembler,
    sites: &'a mut Sites,
    destinations: &'a mut Table<Block, Block>,
    split_edges: &'a mut List<(Label, EdgeId, Value)>,
    edge_labels: &'a mut List<Label>,
    origins: &'a mut List<(Mark, Value)>,
    code: &'a mut MachineCode,
    input: Input<'a>,
    function: &'a Function,
    schema: &'a Schema,
    selector: &'a Selector,
    allocation: &'a Allocation,
    frame: Frame<'a>,
    options: EmitOptions,
    block: Block,
    /// The instruction that the current step is for.
    source: Value,
    /// The block that will be emitted next, if any.
    next: Block,
    /// The places of the current step's operands that its recipe has not yet taken.
    operands: &'a [Location],
    position: Position<'a>,
    /// The latest result that has set the zero flag: where its instruction ends, its register and its size.
    flagged: Option<(u32, Register, Size)>,
    /// The header of the loop being emitted, if that has held no other so far, and where the loop starts.
    inner_loop: Option<(Block, Option<LoopStart>)>,
    rotations: &'a mut List<Option<Rotation>>,
    /// While a header is being repeated, its edge back into the body.
    edge_back: Option<EdgeId>,
}

impl Emitter {
    pub(crate) fn run(
        &mut self,
        input: Input<'_>,
        schema: &Schema,
        selector: &Selector,
        allocation: &Allocation,
        options: EmitOptions,
    ) -> Result<(), Error> {
        let Self {
            code,
            assembler,
            sites,
            slot_offsets,
            destinations,
            split_edges,
            edge_labels,
            rotations,
            origins,
        } = self;
        rotations.clear();
        let function = input.function;
        let frame = Frame::new(function, selector, allocation, slot_offsets)?;
        assembler.reset(function.blocks.len());
        assembler.has_avx = options.features.contains(CpuFeatures::AVX);
        assembler.has_retpolines = options.retpolines;
        sites.reset(function, code);
        origins.clear();
        let mut emission = Emission {
            asm: assembler,
            sites,
            destinations,
            split_edges,
            edge_labels,
            origins,
            code,
            input,
            function,
            schema,
            selector,
            allocation,
            frame,
            options,
            block: Block::ENTRY,
            source: Value::NONE,
            next: Block::ENTRY,
            operands: &[],
            position: Position {
                modes: &selector.modes,
                edits: &allocation.edits,
                placements: &allocation.placements,
            },
            flagged: None,
            inner_loop: None,
            rotations,
            edge_back: None,
        };
        emission.emit_function();
        emission.finish();
        Ok(())
    }
}

impl Emission<'_> {
    fn emit_function(&mut self) {
        self.find_destinations();
        self.note_origin(None);
        self.prologue();
        let mut blocks = self.input.layout.order()[1..].iter().copied();
        while let Some(block) = self.next.some() {
            self.next =
                blocks.find(|&block| self.destinations[block] == block).unwrap_or(Block::NONE);
            self.start_block(block);
            self.emit_steps();
        }
        self.close_loop(None);
        self.emit_split_edges();
        self.emit_stubs();
    }

    #[inline(never)]
    fn emit_steps(&mut self) {
        let (numbers, mut edits) = (self.input.program.blocks[self.block], self.position.edits);
        let rows = Program::rows(numbers);
        let (steps, recipes) =
            (&self.input.program.steps[rows.clone()], &self.selector.recipes[rows]);
        let locations = self.allocation.locations.as_slice();
        for (row, number) in (0..steps.len()).rev().zip(numbers.start..) {
            let step = &steps[row];
            self.source = step.source;
            self.note_origin(Some(step.source));
            while let Some(((_, edit), rest)) =
                edits.split_first().filter(|split| split.0.0 == number)
            {
                self.edit(edit);
                edits = rest;
            }
            self.operands = &locations[step.operands.range()];
            self.emit_step(step, &recipes[row]);
        }
        self.position.edits = edits;
    }

    #[inline(always)]
    fn emit_step(&mut self, step: &Step, recipe: &Recipe) {
        match *recipe {
            Recipe::Nothing => {}
            Recipe::Copy(from_type, source) => self.copy(step, from_type, source),
            Recipe::Binary(operation, size, right, None) => self.operate(operation, size, right),
            Recipe::Store(ty, source) => self.store(ty, source),
            Recipe::Update(operation, ty, source) => self.update(operation, ty, source),
            Recipe::Prefetch => {
                let address = self.take_address();
                self.asm.prefetch(address);
            }
            Recipe::Atomic(atomic, ty) => self.atomic(atomic, ty),
            Recipe::Fence => self.fence(),
            Recipe::Call(traced_words) => self.call(step, traced_words),
            Recipe::Suspend => self.suspend(step),
            Recipe::Guard(check) => {
                let stub = self.exit(self.site_of(step));
                self.test(check);
                self.jump_when(check.outcome.negated(), stub);
            }
            Recipe::Assume => self.assume(self.site_of(step)),
            Recipe::Poll => self.poll(self.site_of(step)),
            Recipe::CheckStack => self.check_stack(self.site_of(step)),
            Recipe::Exit => {
                let stub = self.stub(self.site_of(step));
                self.asm.jump(stub);
            }
            Recipe::Jump => self.jump(),
            Recipe::Branch(check) => self.branch(step, check),
            Recipe::Switch => self.switch(step),
            Recipe::Return => self.epilogue(),
            Recipe::TailCall => self.tail_call(step),
            Recipe::Crash => self.asm.crash(),
            _ => self.compute(step, recipe),
        }
    }

    #[inline]
    fn site_of(&self, step: &Step) -> SiteId {
        self.function[step.source].site
    }

    #[inline]
    fn note_origin(&mut self, value: Option<Value>) {
        if self.options.origins {
            self.origins.push((self.asm.mark(), value.unwrap_or(Value::NONE)));
        }
    }

    fn finish(&mut self) {
        let code = &mut *self.code;
        code.instruction_bytes = self.asm.finish(&mut code.bytes, &mut code.relocations);
        code.frame_bytes = self.frame.bytes as u32;
        code.origins.clear();
        code.origins.extend(self.origins.iter().map(|&(mark, value)| Origin {
            offset: self.asm.offset(mark),
            value: value.some(),
            position: self.function.positions.get(value).copied().unwrap_or(0),
        }));
        self.finish_sites();
    }

    /// The place of the step's next operand.
    #[cfg_attr(not(for_size), inline)]
    fn take(&mut self) -> Location {
        self.operands.split_off_first().copied().expect("a recipe takes only its step's operands")
    }

    /// The register of the step's last result.
    #[inline]
    fn take_result(&mut self) -> Register {
        register_of(self.operands.split_off_last().copied().expect("the recipe has a result"))
    }

    #[inline]
    fn take_register(&mut self) -> Register {
        register_of(self.take())
    }

    #[cfg_attr(not(for_size), inline)]
    fn take_place(&mut self) -> Place {
        let location = self.take();
        self.place(location)
    }

    #[inline(always)]
    fn take_address(&mut self) -> Place {
        Place::Memory(self.next_address())
    }

    fn next_address(&mut self) -> Address {
        let &AddressMode { base, index, displacement, site } =
            self.position.modes.split_off_last().expect("the step has an address");
        let may_fault = self.expect_fault(site);
        let (base, offset) = match base {
            Base::None => (None, 0),
            Base::Operand => (Some(self.take_register()), 0),
            Base::Slot(slot) => (Some(abi::RBP), self.frame.slots[slot]),
            Base::Pinned(number) => (Some(abi::PINNED[usize::from(number)]), 0),
            Base::Incoming => (Some(abi::RBP), 2 * abi::WORD),
            Base::Outgoing => (Some(abi::RSP), 0),
        };
        let index = index.map(|scale| (self.take_register(), scale));
        Address { base, index, displacement: displacement + offset, may_fault }
    }

    /// The source as a place, or else its immediate.
    #[inline(always)]
    fn take_source(&mut self, source: Source) -> Result<Place, i32> {
        match source {
            Source::Operand => Ok(self.take_place()),
            Source::Memory => Ok(self.take_address()),
            Source::Immediate(immediate) => Err(immediate),
        }
    }
}

#[inline]
fn register_of(location: Location) -> Register {
    match location {
        Location::Register(register) => register,
        _ => unreachable!("the selector asked for a register"),
    }
}
