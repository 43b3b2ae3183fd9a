//! Functions, scopes, branches, loops, guards and drops.
//!
//! Where moments are exact, every reference is dropped or given away before its scope ends, as an interpreter would.

use std::fmt;

use super::writer::{Callee, Local, Name, Sort, Writer, emit, list, value};

/// The parameters that all functions start with. `flags` decides branches, and `stop` which guard fails.
const NUMBERS: &str = "flags: i64, stop: i64, real: f64";
const CALLS: usize = 4;

impl Writer<'_> {
    /// The text, and the keys of its statements.
    pub(super) fn program(mut self) -> (String, Vec<u64>) {
        let reference = self.plan.reference();
        for (name, chance) in [("innermost", 15), ("inner", 40)] {
            if !self.random.percent(chance) {
                continue;
            }
            self.optionally(|writer| {
                let result = writer.random.pick(&[Sort::Any, Sort::Node, Sort::Number]);
                let steals = writer.plan.is_counted() && writer.random.percent(40);
                let clause = if steals { " steals(3)" } else { "" };
                writer.label(format_args!(
                    "declare {name}(i64, i64, f64, {reference}, {reference}) -> {reference}{clause}"
                ));
                writer.function(name, [Sort::Node, Sort::Any, result], steals, 6);
                writer.callee = Some(Callee { name, result, steals });
            });
        }
        let mut calls = crate::random::Random::new(self.random.word());
        let most = self.random.pick(&[6, 12, 18]);
        self.function("main", [Sort::Record, Sort::Record, Sort::Any], false, most);
        for call in 0..CALLS {
            let stop = if call % 2 == 0 { 0 } else { calls.between(1, self.stops.max(1)) };
            self.label(format_args!(";> call main {} {stop} {call}", calls.below(1 << 8)));
        }
        (self.text, self.keys)
    }

    fn function(
        &mut self,
        name: &str,
        [first, second, result]: [Sort; 3],
        adopts: bool,
        most: usize,
    ) {
        let reference = self.plan.reference();
        self.label(format_args!(
            "function {name}({NUMBERS}, p: {reference}, q: {reference}) -> {reference} {{"
        ));
        if adopts {
            emit!(self, "adopt p");
        }
        self.add(Name::Word("p"), first);
        self.add(Name::Word("q"), second);
        self.statements(most);
        match self.callee.filter(|callee| callee.result.is_a(result)) {
            Some(callee) if self.random.percent(50) && self.can_pass_node(callee, adopts) => {
                self.tail_call(callee)
            }
            _ => {
                let result = self.pick(result);
                self.leave(0, &[result]);
                emit!(self, "return {result}");
            }
        }
        self.label(format_args!("}}"));
    }

    /// A counted reference that a tail call only lends must be a parameter that is borrowed in turn.
    fn can_pass_node(&self, callee: Callee, adopts: bool) -> bool {
        let is_held = self.locals.iter().any(|local| local.name == Name::Word("p"));
        !self.plan.is_counted() || callee.steals || is_held && !adopts
    }

    fn tail_call(&mut self, Callee { name, steals, .. }: Callee) {
        let [flags, mut node, mut any] =
            [Sort::Integer, Sort::Node, Sort::Any].map(|sort| self.pick(sort));
        if self.plan.is_counted() {
            node = if steals { node } else { Name::Word("p") };
            // Where moments are exact, `q` is dropped, so that the program has a drop.
            any = Name::Word(if self.plan.is_exact { "null:counted" } else { "q" });
        }
        self.leave(0, &[node, any]);
        emit!(self, "tail_call {name}({flags}, stop, real, {node}, {any})");
    }

    pub(super) fn call(&mut self) {
        let Some(Callee { name, result, steals }) = self.callee else { return };
        let [flags, node, any] = [Sort::Integer, Sort::Node, Sort::Any].map(|sort| self.pick(sort));
        if steals && node != any {
            self.give(node);
        }
        let state = self.state(&[]);
        let returned = value!(self, "call {name}({flags}, stop, real, {node}, {any}) at {state}");
        self.disturb();
        self.add(returned, result);
    }

    /// Opens a scope, and gives its depth.
    pub(super) fn enter(&mut self) -> usize {
        self.depth += 1;
        self.depth
    }

    /// Ends the scope, whose values are dropped but for those that it passes on.
    pub(super) fn leave(&mut self, depth: usize, passed: &[Name]) {
        while let Some(local) = self.find(|local| {
            local.depth >= depth && local.sort.is_a(Sort::Any) && !passed.contains(&local.name)
        }) {
            self.drop(local);
        }
        self.locals.retain(|local| local.depth < depth);
        self.depth = depth.saturating_sub(1);
    }

    fn drop(&mut self, Local { name, .. }: Local) {
        self.locals.retain(|local| local.name != name);
        if !self.plan.is_exact {
            return;
        }
        let (opcode, state) = match self.random.percent(6) {
            true => ("try_drop", self.state(&[name])),
            false => ("drop", self.partial_state(&[])),
        };
        emit!(self, "{opcode} {name} at {state}");
        self.disturb();
    }

    pub(super) fn drop_early(&mut self) {
        let depth = self.depth;
        self.find(|local| local.depth == depth && local.sort.is_a(Sort::Any))
            .into_iter()
            .for_each(|local| self.drop(local));
    }

    pub(super) fn guard_on(&mut self, condition: Name) {
        let state = self.state(&[]);
        emit!(self, "guard {condition} at {state}");
    }

    pub(super) fn guard(&mut self) {
        self.stops += 1;
        let (stop, integer) = (self.stops, self.pick(Sort::Integer));
        let condition = match self.random.below(10) {
            0 => self.condition(),
            1 => {
                let node = self.pick(Sort::Node);
                value!(self, "type_test {node}, 0x318")
            }
            // In a loop, this may fail in a later round.
            2 | 3 => {
                let parity = value!(self, "and {integer}, 1");
                let product = value!(self, "mul {parity}, stop");
                value!(self, "cmp ne {product}, {stop}")
            }
            _ => value!(self, "cmp ne stop, {stop}"),
        };
        self.guard_on(condition);
    }

    /// Runs one instruction in a cold block, if the condition holds.
    pub(super) fn rarely(&mut self, condition: Name, instruction: fmt::Arguments<'_>) {
        let [rare, join] = [(); 2].map(|()| self.fresh());
        emit!(self, "branch {condition}, b{rare}, b{join}");
        self.label(format_args!("b{rare}: cold"));
        self.line(instruction);
        emit!(self, "jump b{join}");
        self.label(format_args!("b{join}:"));
    }

    /// Parameters for a join or a loop.
    fn parameters(&mut self) -> Vec<(Name, Sort)> {
        use Sort::*;
        let sorts = [Integer, Float, Any, Node, Record, Number, Number, Number, Buffer, Buffer];
        let is_possible = |&sort: &Sort| {
            !(sort == Number && self.is_quiet || sort == Buffer && self.plan.is_exact)
        };
        let sorts: Vec<_> = sorts.into_iter().filter(is_possible).collect();
        (0..self.random.below(4)).map(|_| (self.fresh(), self.random.pick(&sorts))).collect()
    }

    fn arguments(&mut self, parameters: &[(Name, Sort)]) -> Vec<Name> {
        let argument = |&(_, sort): &(Name, Sort)| match sort {
            Sort::Number if self.random.percent(60) => self.new_number(),
            Sort::Buffer if self.random.percent(60) => self.new_buffer().name,
            _ => self.pick(sort),
        };
        parameters.iter().map(argument).collect()
    }

    /// Starts a block, whose parameters become values of the scope.
    fn start(&mut self, block: Name, parameters: &[(Name, Sort)]) {
        let typed =
            list(parameters.iter().map(|&(name, sort)| format!("{name}: {}", self.type_of(sort))));
        self.label(format_args!("b{block}({typed}):"));
        parameters.iter().for_each(|&(name, sort)| _ = self.add(name, sort));
    }

    /// Makes it likely that what a join brings is used.
    fn consume(&mut self, parameters: &[(Name, Sort)]) {
        for &(name, sort) in parameters {
            self.optionally(|writer| match sort {
                Sort::Buffer => writer.read_buffer(name),
                Sort::Number if writer.random.percent(60) => {
                    let raw = value!(writer, "unbox number({name})");
                    writer.add(raw, Sort::Float);
                    // Where moments are exact, a store might give the parameter away while a loop still has it.
                    if !writer.plan.is_exact && writer.random.percent(50) {
                        writer.keep_in_record(name);
                    }
                }
                _ => {}
            });
        }
    }

    fn arm(&mut self, join: Name, parameters: &[(Name, Sort)], known: Option<(Name, Sort)>) {
        let depth = self.enter();
        if let Some((reference, sort)) = known {
            // A second name, so that the scope has a reference of its own to drop.
            let alias = value!(self, "select true, {reference}, {reference}");
            self.add(alias, sort);
        }
        self.statements(4);
        let arguments = self.arguments(parameters);
        self.leave(depth, &arguments);
        emit!(self, "jump b{join}({})", list(&arguments));
    }

    fn branch(&mut self, condition: Name, known: Option<(Name, Sort)>) {
        let ([yes, no, join], parameters) = ([(); 3].map(|()| self.fresh()), self.parameters());
        emit!(self, "branch {condition}, b{yes}, b{no}");
        for (block, known) in [(yes, known), (no, None)] {
            let cold = if self.random.percent(25) { " cold" } else { "" };
            self.label(format_args!("b{block}:{cold}"));
            self.arm(join, &parameters, known);
        }
        self.start(join, &parameters);
        self.consume(&parameters);
    }

    pub(super) fn diamond(&mut self) {
        let condition = self.condition();
        self.branch(condition, None);
    }

    /// Branches on a type, and relies on it in one arm.
    pub(super) fn narrow(&mut self) {
        let reference = self.pick(Sort::Any);
        let (types, sort) = self.random.pick(&[(0x4, Sort::Number), (0x318, Sort::Node)]);
        let has_type = value!(self, "type_test {reference}, {types:#x}");
        self.branch(has_type, Some((reference, sort)));
    }

    /// A loop of up to three rounds, with its test at the top or at the bottom.
    pub(super) fn repeat(&mut self) {
        let ([head, body, done, round], mut parameters) =
            ([(); 4].map(|()| self.fresh()), self.parameters());
        let (first, shift) = (self.arguments(&parameters), self.random.below(6));
        first.iter().for_each(|&argument| self.give(argument));
        let bits = value!(self, "shr flags, {shift}");
        let rounds = value!(self, "and {bits}, 3");
        emit!(self, "jump b{head}({})", list(first.into_iter().chain([Name::Word("0")])));
        self.disturb();
        let (depth, tests_first) = (self.enter(), self.random.percent(60));
        parameters.push((round, Sort::Integer));
        self.start(head, &parameters);
        let carried = &parameters[..parameters.len() - 1];
        if tests_first {
            let more = value!(self, "cmp lt {round}, {rounds}");
            emit!(self, "branch {more}, b{body}, b{done}");
            self.label(format_args!("b{body}:"));
        }
        self.consume(carried);
        self.statements(5);
        let mut next = self.arguments(carried);
        next.push(value!(self, "add {round}, 1"));
        self.leave(depth, &next);
        if tests_first {
            emit!(self, "jump b{head}({})", list(&next));
            self.start(done, &[]);
            parameters.iter().for_each(|&(name, sort)| _ = self.add(name, sort));
        } else {
            let (more, next) = (value!(self, "cmp lt {round}, {rounds}"), list(&next));
            emit!(self, "branch {more}, b{head}({next}), b{done}({next})");
            parameters.iter_mut().for_each(|parameter| parameter.0 = self.fresh());
            self.start(done, &parameters);
        }
        self.consume(&parameters);
    }
}
