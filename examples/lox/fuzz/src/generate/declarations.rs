//! Variables, functions and classes.

use super::kinds::{Access, CONSTRUCTOR, Kind};
use super::{Body, Generator};

impl Generator {
    /// Declares a value of every kind. The bodies may name them all, as none runs until the end.
    pub(super) fn foundation(&mut self) {
        self.bind("tick", Kind::Number, Access::Read);
        self.bind("Base", Kind::Class, Access::Read);
        self.bind("origin", Kind::Instance, Access::Read);
        self.bind("kept", Kind::Instance, Access::Write);
        let signatures = 0..self.signatures.len();
        for signature in signatures.clone() {
            self.bind(&format!("base{signature}"), Kind::Callable(signature), Access::Write);
        }
        for signature in signatures.clone() {
            self.function(&format!("fun base{signature}"), signature, |_| {});
        }
        self.block("class Root", |this| signatures.for_each(|signature| this.method(signature)));
        self.line("var origin = Root();");
        self.line("origin.x = origin.y = origin.any = 1;");
        self.line("origin.next = origin;");
        self.block("class Base < Root", |this| {
            this.block("init(x, any)", |this| this.initialize_fields("x", "any"));
        });
        self.line("var kept = Base(2, origin);");
    }

    pub(super) fn declare_variable(&mut self) {
        let kind = self.any_kind();
        let name = self.name(kind.stem());
        let line = match kind {
            Kind::Any if self.chance(20) => format!("var {name};"),
            _ => format!("var {name} = {};", self.expression(kind)),
        };
        self.line(&line);
        self.bind(&name, kind, Access::Write);
    }

    pub(super) fn declare_function(&mut self) {
        let signature = self.random.usize(..self.signatures.len());
        self.declare_function_with(signature);
        if self.place.depth > 0 && self.spend(self.signatures[signature].cost) {
            let callee = self.variables[self.variables.len() - 1].name.clone();
            let (result, arguments) =
                (self.signatures[signature].result, self.arguments(signature, 0));
            let name = self.name(result.stem());
            self.line(&format!("var {name} = {callee}({arguments});"));
            self.bind(&name, result, Access::Write);
        }
    }

    fn declare_function_with(&mut self, signature: usize) {
        let name = self.name("f");
        self.function(&format!("fun {name}"), signature, |_| {});
        let access = self.pick(&[Access::Read, Access::Write]);
        self.bind(&name, Kind::Callable(signature), access);
    }

    /// Writes a function or method. `enter` sets up what else is in scope there.
    fn function(&mut self, head: &str, signature: usize, enter: impl FnOnce(&mut Self)) {
        let signature = self.signatures[signature].clone();
        let names: Vec<_> =
            signature.parameters.iter().map(|kind| self.name(kind.stem())).collect();
        self.block(&format!("{head}({})", names.join(", ")), |this| {
            this.place.body = Body::Returning(signature.result);
            this.place.allowance = signature.cost - 1;
            enter(this);
            for (name, &kind) in names.iter().zip(&signature.parameters) {
                this.bind(name, kind, Access::Write);
            }
            this.statements(0..signature.cost.ilog2() + 1);
            this.finish_function(signature.result);
        });
    }

    fn finish_function(&mut self, result: Kind) {
        match result {
            Kind::Any if self.chance(20) => return,
            // The new closure is the likeliest value to be returned.
            Kind::Callable(signature) if self.chance(60) => self.declare_function_with(signature),
            _ => {}
        }
        let value = self.expression(result);
        self.line(&format!("return {value};"));
    }

    fn method(&mut self, signature: usize) {
        self.function(&format!("m{signature}"), signature, |this| {
            this.bind("this", Kind::Instance, Access::Read);
        });
    }

    pub(super) fn declare_class(&mut self) {
        let (parent, name) = (self.sized(Kind::Class, 0), self.name("C"));
        // A chain of classes made in a loop would grow without bound.
        let parent = if self.place.depth == 0 { parent } else { "Base".to_owned() };
        let overrides = if self.place.depth == 0 { 50 } else { 15 };
        self.block(&format!("class {name} < {parent}"), |this| {
            this.place.is_in_subclass = true;
            if this.chance(overrides) {
                this.initializer();
            }
            for signature in 0..this.signatures.len() {
                if this.chance(overrides) {
                    this.method(signature);
                }
            }
        });
        let access = self.pick(&[Access::Read, Access::Write]);
        self.bind(&name, Kind::Class, access);
        if self.place.depth == 0 {
            let instance = self.name("o");
            self.line(&format!("var {instance} = {name}({}, nil);", self.names));
            self.bind(&instance, Kind::Instance, Access::Write);
        }
    }

    fn initializer(&mut self) {
        let (x, any) = (self.name("n"), self.name("v"));
        self.block(&format!("init({x}, {any})"), |this| {
            this.place.body = Body::Initializer;
            this.place.allowance = this.signatures[CONSTRUCTOR].cost - 1;
            if this.chance(30) {
                let when = this.rare_condition();
                this.line(&format!("if {when} this.early = {any};"));
            }
            if this.chance(50) {
                this.line(&format!("super.init({x} + 1, {any});"));
            } else {
                this.initialize_fields(&x, &any);
            }
            this.bind(&x, Kind::Number, Access::Write);
            this.bind(&any, Kind::Any, Access::Write);
            this.bind("this", Kind::Instance, Access::Read);
            this.statements(0..3);
        });
    }

    fn initialize_fields(&mut self, x: &str, any: &str) {
        let (y, next) = (self.pick(&[x, "1", "0.5"]), self.pick(&["this", "origin"]));
        let mut fields = [("x", x), ("y", y), ("any", any), ("next", next)];
        self.random.shuffle(&mut fields);
        for (field, value) in fields {
            self.line(&format!("this.{field} = {value};"));
        }
    }

    /// A function that calls itself, or two that call each other. Only at top level.
    pub(super) fn declare_recursion(&mut self) {
        let names: Vec<_> = (0..self.random.u32(1..3)).map(|_| self.name("r")).collect();
        let cost = self.pick(&[1, 2, 6]);
        for (name, callee) in names.iter().zip(names.iter().rev()) {
            let (depth, number) = (self.name("depth"), self.name("n"));
            self.block(&format!("fun {name}({depth}, {number})"), |this| {
                this.place.body = Body::Returning(Kind::Number);
                this.place.allowance = cost - 1;
                this.bind(&depth, Kind::Number, Access::Read);
                this.bind(&number, Kind::Number, Access::Write);
                this.line(&format!("if ({depth} < 1) return {number};"));
                this.statements(0..2);
                let (argument, result) = (this.sized(Kind::Number, 1), this.name("n"));
                this.line(&format!("var {result} = {callee}({depth} - 1, {argument});"));
                this.bind(&result, Kind::Number, Access::Write);
                this.statements(0..2);
                let rest = this.sized(Kind::Number, 1);
                this.line(&format!("return ({result} + {rest});"));
            });
        }
        self.bind(&names[0], Kind::Recursion(cost), Access::Read);
    }
}
