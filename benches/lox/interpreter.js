(function () { "use strict";
const truthy = (v) => v !== null && v !== false;
const bound = (o, v) => (typeof v === "function" && v.isMethod ? v.bind(o) : v);
const show = (v) => console.log(v === null ? "nil" : typeof v === "number" ? String(+v.toPrecision(6)) : String(v));
var clock_ = () => performance.now() / 1000;
const fail_ = (message_) => {
show(("error: " + message_));
exit_(1);
return null;
};
class Link$ {
init_(item_) {
(this.item_ = item_);
(this.next_ = null);
return this;
}
}
Link$.prototype.init_.isMethod = true;
const Link_ = (item_) => new Link$().init_(item_); Link_.type = Link$;
class List$ {
init_() {
(this.first_ = null);
(this.last_ = null);
(this.length_ = 0);
return this;
}
add_(item_) {
let link_ = Link_(item_);
if ((this.last_ === null)) (this.first_ = link_); else (this.last_.next_ = link_);
(this.last_ = link_);
(this.length_ = (this.length_ + 1));
return this;
return null;
}
each_(action_) {
{ let link_ = this.first_; for (; (link_ !== null); (link_ = link_.next_)) action_(link_.item_); }
return null;
}
}
List$.prototype.init_.isMethod = true;
List$.prototype.add_.isMethod = true;
List$.prototype.each_.isMethod = true;
const List_ = () => new List$().init_(); List_.type = List$;
class Value$ {
isTrue_() {
return true;
return null;
}
sameAs_(other_) {
return (this === other_);
return null;
}
asNumber_() {
fail_(("expected a number, found " + this.typeName_()));
return null;
}
asPair_() {
fail_(("expected a pair, found " + this.typeName_()));
return null;
}
apply_(arguments_, environment_) {
fail_(("cannot call " + this.typeName_()));
return null;
}
display_() {
show(this.typeName_());
return null;
}
}
Value$.prototype.isTrue_.isMethod = true;
Value$.prototype.sameAs_.isMethod = true;
Value$.prototype.asNumber_.isMethod = true;
Value$.prototype.asPair_.isMethod = true;
Value$.prototype.apply_.isMethod = true;
Value$.prototype.display_.isMethod = true;
const Value_ = () => new Value$(); Value_.type = Value$;
class NumberValue$ extends Value_.type {
init_(number_) {
(this.number_ = number_);
return this;
}
typeName_() {
return "number";
return null;
}
asNumber_() {
return this.number_;
return null;
}
sameAs_(other_) {
return ((other_.typeName_() === "number") && (other_.number_ === this.number_));
return null;
}
display_() {
show(this.number_);
return null;
}
}
NumberValue$.prototype.init_.isMethod = true;
NumberValue$.prototype.typeName_.isMethod = true;
NumberValue$.prototype.asNumber_.isMethod = true;
NumberValue$.prototype.sameAs_.isMethod = true;
NumberValue$.prototype.display_.isMethod = true;
const NumberValue_ = (number_) => new NumberValue$().init_(number_); NumberValue_.type = NumberValue$;
class TruthValue$ extends Value_.type {
init_(truth_) {
(this.truth_ = truth_);
return this;
}
typeName_() {
return "truth";
return null;
}
isTrue_() {
return this.truth_;
return null;
}
display_() {
show(this.truth_);
return null;
}
}
TruthValue$.prototype.init_.isMethod = true;
TruthValue$.prototype.typeName_.isMethod = true;
TruthValue$.prototype.isTrue_.isMethod = true;
TruthValue$.prototype.display_.isMethod = true;
const TruthValue_ = (truth_) => new TruthValue$().init_(truth_); TruthValue_.type = TruthValue$;
class NothingValue$ extends Value_.type {
typeName_() {
return "nothing";
return null;
}
isTrue_() {
return false;
return null;
}
}
NothingValue$.prototype.typeName_.isMethod = true;
NothingValue$.prototype.isTrue_.isMethod = true;
const NothingValue_ = NothingValue$.prototype.init_ ? (...args) => new NothingValue$().init_(...args) : () => new NothingValue$(); NothingValue_.type = NothingValue$;
class PairValue$ extends Value_.type {
init_(head_, tail_) {
(this.head_ = head_);
(this.tail_ = tail_);
return this;
}
typeName_() {
return "pair";
return null;
}
asPair_() {
return this;
return null;
}
}
PairValue$.prototype.init_.isMethod = true;
PairValue$.prototype.typeName_.isMethod = true;
PairValue$.prototype.asPair_.isMethod = true;
const PairValue_ = (head_, tail_) => new PairValue$().init_(head_, tail_); PairValue_.type = PairValue$;
var YES_ = TruthValue_(true);
var NO_ = TruthValue_(false);
var NOTHING_ = NothingValue_();
const truthOf_ = (condition_) => {
if (truthy(condition_)) return YES_;
return NO_;
return null;
};
class Binding$ {
init_(value_, outer_) {
(this.value_ = value_);
(this.outer_ = outer_);
return this;
}
ancestor_(distance_) {
let binding_ = this;
{ let i_ = 0; for (; (i_ < distance_); (i_ = (i_ + 1))) (binding_ = binding_.outer_); }
return binding_;
return null;
}
}
Binding$.prototype.init_.isMethod = true;
Binding$.prototype.ancestor_.isMethod = true;
const Binding_ = (value_, outer_) => new Binding$().init_(value_, outer_); Binding_.type = Binding$;
class FunctionValue$ extends Value_.type {
init_(definition_, captured_) {
(this.definition_ = definition_);
(this.captured_ = captured_);
return this;
}
typeName_() {
return "function";
return null;
}
apply_(arguments_, environment_) {
if ((arguments_.length_ !== this.definition_.parameters_.length_)) fail_("wrong number of arguments");
let inner_ = this.captured_;
{ let link_ = arguments_.first_; for (; (link_ !== null); (link_ = link_.next_)) {
(inner_ = Binding_(link_.item_.evaluate_(environment_), inner_));
} }
return this.definition_.body_.evaluate_(inner_);
return null;
}
}
FunctionValue$.prototype.init_.isMethod = true;
FunctionValue$.prototype.typeName_.isMethod = true;
FunctionValue$.prototype.apply_.isMethod = true;
const FunctionValue_ = (definition_, captured_) => new FunctionValue$().init_(definition_, captured_); FunctionValue_.type = FunctionValue$;
class BuiltinValue$ extends Value_.type {
init_(arity_, action_) {
(this.arity_ = arity_);
(this.action_ = action_);
return this;
}
typeName_() {
return "builtin";
return null;
}
apply_(arguments_, environment_) {
if ((arguments_.length_ !== this.arity_)) fail_("wrong number of arguments");
let first_ = arguments_.first_.item_.evaluate_(environment_);
if ((this.arity_ === 1)) return this.action_(first_);
return this.action_(first_, arguments_.last_.item_.evaluate_(environment_));
return null;
}
}
BuiltinValue$.prototype.init_.isMethod = true;
BuiltinValue$.prototype.typeName_.isMethod = true;
BuiltinValue$.prototype.apply_.isMethod = true;
const BuiltinValue_ = (arity_, action_) => new BuiltinValue$().init_(arity_, action_); BuiltinValue_.type = BuiltinValue$;
class Scope$ {
init_(name_, outer_) {
(this.name_ = name_);
(this.outer_ = outer_);
return this;
}
distanceTo_(name_) {
let distance_ = 0;
{ let scope_ = this; for (; (scope_ !== null); (scope_ = scope_.outer_)) {
if ((scope_.name_ === name_)) return distance_;
(distance_ = (distance_ + 1));
} }
fail_(("unknown name " + name_));
return null;
}
}
Scope$.prototype.init_.isMethod = true;
Scope$.prototype.distanceTo_.isMethod = true;
const Scope_ = (name_, outer_) => new Scope$().init_(name_, outer_); Scope_.type = Scope$;
class Literal$ {
init_(value_) {
(this.value_ = value_);
return this;
}
resolve_(scope_) {

return null;
}
evaluate_(environment_) {
return this.value_;
return null;
}
}
Literal$.prototype.init_.isMethod = true;
Literal$.prototype.resolve_.isMethod = true;
Literal$.prototype.evaluate_.isMethod = true;
const Literal_ = (value_) => new Literal$().init_(value_); Literal_.type = Literal$;
class Name$ {
init_(name_) {
(this.name_ = name_);
return this;
}
resolve_(scope_) {
(this.distance_ = scope_.distanceTo_(this.name_));
return null;
}
evaluate_(environment_) {
return environment_.ancestor_(this.distance_).value_;
return null;
}
}
Name$.prototype.init_.isMethod = true;
Name$.prototype.resolve_.isMethod = true;
Name$.prototype.evaluate_.isMethod = true;
const Name_ = (name_) => new Name$().init_(name_); Name_.type = Name$;
class Assignment$ {
init_(target_, source_) {
(this.target_ = target_);
(this.source_ = source_);
return this;
}
resolve_(scope_) {
this.target_.resolve_(scope_);
this.source_.resolve_(scope_);
return null;
}
evaluate_(environment_) {
let value_ = this.source_.evaluate_(environment_);
(environment_.ancestor_(this.target_.distance_).value_ = value_);
return value_;
return null;
}
}
Assignment$.prototype.init_.isMethod = true;
Assignment$.prototype.resolve_.isMethod = true;
Assignment$.prototype.evaluate_.isMethod = true;
const Assignment_ = (target_, source_) => new Assignment$().init_(target_, source_); Assignment_.type = Assignment$;
class Operation$ {
init_(left_, right_) {
(this.left_ = left_);
(this.right_ = right_);
return this;
}
resolve_(scope_) {
this.left_.resolve_(scope_);
this.right_.resolve_(scope_);
return null;
}
}
Operation$.prototype.init_.isMethod = true;
Operation$.prototype.resolve_.isMethod = true;
const Operation_ = (left_, right_) => new Operation$().init_(left_, right_); Operation_.type = Operation$;
class Arithmetic$ extends Operation_.type {
evaluate_(environment_) {
let left_ = this.left_.evaluate_(environment_).asNumber_();
return this.compute_(left_, this.right_.evaluate_(environment_).asNumber_());
return null;
}
}
Arithmetic$.prototype.evaluate_.isMethod = true;
const Arithmetic_ = Arithmetic$.prototype.init_ ? (...args) => new Arithmetic$().init_(...args) : () => new Arithmetic$(); Arithmetic_.type = Arithmetic$;
class Add$ extends Arithmetic_.type {
compute_(a_, b_) {
return NumberValue_((a_ + b_));
return null;
}
}
Add$.prototype.compute_.isMethod = true;
const Add_ = Add$.prototype.init_ ? (...args) => new Add$().init_(...args) : () => new Add$(); Add_.type = Add$;
class Subtract$ extends Arithmetic_.type {
compute_(a_, b_) {
return NumberValue_((a_ - b_));
return null;
}
}
Subtract$.prototype.compute_.isMethod = true;
const Subtract_ = Subtract$.prototype.init_ ? (...args) => new Subtract$().init_(...args) : () => new Subtract$(); Subtract_.type = Subtract$;
class Multiply$ extends Arithmetic_.type {
compute_(a_, b_) {
return NumberValue_((a_ * b_));
return null;
}
}
Multiply$.prototype.compute_.isMethod = true;
const Multiply_ = Multiply$.prototype.init_ ? (...args) => new Multiply$().init_(...args) : () => new Multiply$(); Multiply_.type = Multiply$;
class Divide$ extends Arithmetic_.type {
compute_(a_, b_) {
if ((b_ === 0)) fail_("division by zero");
return NumberValue_((a_ / b_));
return null;
}
}
Divide$.prototype.compute_.isMethod = true;
const Divide_ = Divide$.prototype.init_ ? (...args) => new Divide$().init_(...args) : () => new Divide$(); Divide_.type = Divide$;
class Remainder$ extends Arithmetic_.type {
compute_(a_, b_) {
let rest_ = (a_ - (b_ * (((a_ / b_) + 6755399441055744) - 6755399441055744)));
if ((rest_ < 0)) (rest_ = (rest_ + b_));
return NumberValue_(rest_);
return null;
}
}
Remainder$.prototype.compute_.isMethod = true;
const Remainder_ = Remainder$.prototype.init_ ? (...args) => new Remainder$().init_(...args) : () => new Remainder$(); Remainder_.type = Remainder$;
class Less$ extends Arithmetic_.type {
compute_(a_, b_) {
return truthOf_((a_ < b_));
return null;
}
}
Less$.prototype.compute_.isMethod = true;
const Less_ = Less$.prototype.init_ ? (...args) => new Less$().init_(...args) : () => new Less$(); Less_.type = Less$;
class Greater$ extends Arithmetic_.type {
compute_(a_, b_) {
return truthOf_((a_ > b_));
return null;
}
}
Greater$.prototype.compute_.isMethod = true;
const Greater_ = Greater$.prototype.init_ ? (...args) => new Greater$().init_(...args) : () => new Greater$(); Greater_.type = Greater$;
class Equal$ extends Operation_.type {
evaluate_(environment_) {
return truthOf_(this.left_.evaluate_(environment_).sameAs_(this.right_.evaluate_(environment_)));
return null;
}
}
Equal$.prototype.evaluate_.isMethod = true;
const Equal_ = Equal$.prototype.init_ ? (...args) => new Equal$().init_(...args) : () => new Equal$(); Equal_.type = Equal$;
class Either$ extends Operation_.type {
evaluate_(environment_) {
let left_ = this.left_.evaluate_(environment_);
if (truthy(left_.isTrue_())) return left_;
return this.right_.evaluate_(environment_);
return null;
}
}
Either$.prototype.evaluate_.isMethod = true;
const Either_ = Either$.prototype.init_ ? (...args) => new Either$().init_(...args) : () => new Either$(); Either_.type = Either$;
class Sequence$ extends Operation_.type {
evaluate_(environment_) {
this.left_.evaluate_(environment_);
return this.right_.evaluate_(environment_);
return null;
}
}
Sequence$.prototype.evaluate_.isMethod = true;
const Sequence_ = Sequence$.prototype.init_ ? (...args) => new Sequence$().init_(...args) : () => new Sequence$(); Sequence_.type = Sequence$;
class Loop$ extends Operation_.type {
evaluate_(environment_) {
while (truthy(this.left_.evaluate_(environment_).isTrue_())) this.right_.evaluate_(environment_);
return NOTHING_;
return null;
}
}
Loop$.prototype.evaluate_.isMethod = true;
const Loop_ = Loop$.prototype.init_ ? (...args) => new Loop$().init_(...args) : () => new Loop$(); Loop_.type = Loop$;
class Conditional$ {
init_(test_, consequent_, alternative_) {
(this.test_ = test_);
(this.consequent_ = consequent_);
(this.alternative_ = alternative_);
return this;
}
resolve_(scope_) {
this.test_.resolve_(scope_);
this.consequent_.resolve_(scope_);
this.alternative_.resolve_(scope_);
return null;
}
evaluate_(environment_) {
if (truthy(this.test_.evaluate_(environment_).isTrue_())) return this.consequent_.evaluate_(environment_);
return this.alternative_.evaluate_(environment_);
return null;
}
}
Conditional$.prototype.init_.isMethod = true;
Conditional$.prototype.resolve_.isMethod = true;
Conditional$.prototype.evaluate_.isMethod = true;
const Conditional_ = (test_, consequent_, alternative_) => new Conditional$().init_(test_, consequent_, alternative_); Conditional_.type = Conditional$;
class Let$ {
init_(name_, initializer_, body_) {
(this.name_ = name_);
(this.initializer_ = initializer_);
(this.body_ = body_);
return this;
}
resolve_(scope_) {
let inner_ = Scope_(this.name_, scope_);
this.initializer_.resolve_(inner_);
this.body_.resolve_(inner_);
return null;
}
evaluate_(environment_) {
let inner_ = Binding_(NOTHING_, environment_);
(inner_.value_ = this.initializer_.evaluate_(inner_));
return this.body_.evaluate_(inner_);
return null;
}
}
Let$.prototype.init_.isMethod = true;
Let$.prototype.resolve_.isMethod = true;
Let$.prototype.evaluate_.isMethod = true;
const Let_ = (name_, initializer_, body_) => new Let$().init_(name_, initializer_, body_); Let_.type = Let$;
class Lambda$ {
init_(parameters_, body_) {
(this.parameters_ = parameters_);
(this.body_ = body_);
return this;
}
resolve_(scope_) {
const declare_ = (name_) => {
(scope_ = Scope_(name_, scope_));
return null;
};
this.parameters_.each_(declare_);
this.body_.resolve_(scope_);
return null;
}
evaluate_(environment_) {
return FunctionValue_(this, environment_);
return null;
}
}
Lambda$.prototype.init_.isMethod = true;
Lambda$.prototype.resolve_.isMethod = true;
Lambda$.prototype.evaluate_.isMethod = true;
const Lambda_ = (parameters_, body_) => new Lambda$().init_(parameters_, body_); Lambda_.type = Lambda$;
class Call$ {
init_(callee_, arguments_) {
(this.callee_ = callee_);
(this.arguments_ = arguments_);
return this;
}
resolve_(scope_) {
const visit_ = (argument_) => {
argument_.resolve_(scope_);
return null;
};
this.callee_.resolve_(scope_);
this.arguments_.each_(visit_);
return null;
}
evaluate_(environment_) {
return this.callee_.evaluate_(environment_).apply_(this.arguments_, environment_);
return null;
}
}
Call$.prototype.init_.isMethod = true;
Call$.prototype.resolve_.isMethod = true;
Call$.prototype.evaluate_.isMethod = true;
const Call_ = (callee_, arguments_) => new Call$().init_(callee_, arguments_); Call_.type = Call$;
class Operator$ {
init_(symbol_, precedence_, node_) {
(this.symbol_ = symbol_);
(this.precedence_ = precedence_);
(this.node_ = node_);
return this;
}
}
Operator$.prototype.init_.isMethod = true;
const Operator_ = (symbol_, precedence_, node_) => new Operator$().init_(symbol_, precedence_, node_); Operator_.type = Operator$;
var OPERATORS_ = List_().add_(Operator_("or", 1, Either_)).add_(Operator_("==", 2, Equal_)).add_(Operator_("<", 2, Less_)).add_(Operator_(">", 2, Greater_)).add_(Operator_("+", 3, Add_)).add_(Operator_("-", 3, Subtract_)).add_(Operator_("*", 4, Multiply_)).add_(Operator_("/", 4, Divide_)).add_(Operator_("%", 4, Remainder_));
const findOperator_ = (symbol_) => {
{ let link_ = OPERATORS_.first_; for (; (link_ !== null); (link_ = link_.next_)) {
if ((link_.item_.symbol_ === symbol_)) return link_.item_;
} }
return null;
return null;
};
class Parser$ {
init_(tokens_) {
(this.position_ = tokens_.first_);
return this;
}
peek_() {
if ((this.position_ === null)) return "end";
return this.position_.item_;
return null;
}
advance_() {
if ((this.position_ === null)) fail_("unexpected end");
let token_ = this.position_.item_;
(this.position_ = this.position_.next_);
return token_;
return null;
}
match_(token_) {
if ((this.peek_() !== token_)) return false;
this.advance_();
return true;
return null;
}
expect_(token_) {
if (!truthy(this.match_(token_))) fail_(("expected " + token_));
return null;
}
block_() {
if (truthy(this.match_("let"))) {
let name_ = this.advance_();
this.expect_("=");
let initializer_ = this.expression_();
this.expect_(";");
return Let_(name_, initializer_, this.block_());
}
let first_ = this.expression_();
if (truthy(this.match_(";"))) return Sequence_(first_, this.block_());
return first_;
return null;
}
expression_() {
if (truthy(this.match_("if"))) return this.conditional_();
if (truthy(this.match_("fn"))) return this.lambda_();
if (truthy(this.match_("while"))) {
let test_ = this.expression_();
this.expect_("do");
return Loop_(test_, this.expression_());
}
let left_ = this.binary_(1);
if (truthy(this.match_("="))) return Assignment_(left_, this.expression_());
return left_;
return null;
}
conditional_() {
let test_ = this.expression_();
this.expect_("then");
let consequent_ = this.expression_();
if (truthy(this.match_("else"))) return Conditional_(test_, consequent_, this.expression_());
return Conditional_(test_, consequent_, Literal_(NOTHING_));
return null;
}
lambda_() {
let parameters_ = List_();
while (!truthy(this.match_("->"))) parameters_.add_(this.advance_());
return Lambda_(parameters_, this.expression_());
return null;
}
binary_(weakest_) {
let left_ = this.call_();
let operator_ = findOperator_(this.peek_());
while (((operator_ !== null) && (operator_.precedence_ >= weakest_))) {
this.advance_();
(left_ = operator_.node_(left_, this.binary_((operator_.precedence_ + 1))));
(operator_ = findOperator_(this.peek_()));
}
return left_;
return null;
}
call_() {
let callee_ = this.primary_();
while (truthy(this.match_("("))) {
let arguments_ = List_();
while (!truthy(this.match_(")"))) {
arguments_.add_(this.expression_());
this.match_(",");
}
(callee_ = Call_(callee_, arguments_));
}
return callee_;
return null;
}
primary_() {
if (truthy(this.match_("#"))) return Literal_(NumberValue_(this.advance_()));
if (truthy(this.match_("nothing"))) return Literal_(NOTHING_);
if (truthy(this.match_("{"))) {
let inner_ = this.block_();
this.expect_("}");
return inner_;
}
return Name_(this.advance_());
return null;
}
}
Parser$.prototype.init_.isMethod = true;
Parser$.prototype.peek_.isMethod = true;
Parser$.prototype.advance_.isMethod = true;
Parser$.prototype.match_.isMethod = true;
Parser$.prototype.expect_.isMethod = true;
Parser$.prototype.block_.isMethod = true;
Parser$.prototype.expression_.isMethod = true;
Parser$.prototype.conditional_.isMethod = true;
Parser$.prototype.lambda_.isMethod = true;
Parser$.prototype.binary_.isMethod = true;
Parser$.prototype.call_.isMethod = true;
Parser$.prototype.primary_.isMethod = true;
const Parser_ = (tokens_) => new Parser$().init_(tokens_); Parser_.type = Parser$;
class Interpreter$ {
init_() {
(this.scope_ = null);
(this.environment_ = null);
const head_ = (pair_) => {
return pair_.asPair_().head_;
return null;
};
const tail_ = (pair_) => {
return pair_.asPair_().tail_;
return null;
};
const show_ = (value_) => {
value_.display_();
return value_;
return null;
};
this.define_("pair", BuiltinValue_(2, PairValue_));
this.define_("head", BuiltinValue_(1, head_));
this.define_("tail", BuiltinValue_(1, tail_));
this.define_("show", BuiltinValue_(1, show_));
return this;
}
define_(name_, value_) {
(this.scope_ = Scope_(name_, this.scope_));
(this.environment_ = Binding_(value_, this.environment_));
return null;
}
run_(tokens_) {
let parser_ = Parser_(tokens_);
let program_ = parser_.block_();
if ((parser_.peek_() !== "end")) fail_("expected the end");
program_.resolve_(this.scope_);
return program_.evaluate_(this.environment_);
return null;
}
}
Interpreter$.prototype.init_.isMethod = true;
Interpreter$.prototype.define_.isMethod = true;
Interpreter$.prototype.run_.isMethod = true;
const Interpreter_ = () => new Interpreter$().init_(); Interpreter_.type = Interpreter$;
var tokens_ = List_();
const t_ = (token_) => {
tokens_.add_(token_);
return t_;
return null;
};
t_("let")("fib")("=")("fn")("n")("->");
t_("if")("n")("<")("#")(2)("then")("n");
t_("else")("fib")("(")("n")("-")("#")(1)(")")("+")("fib")("(")("n")("-")("#")(2)(")")(";");
t_("show")("(")("fib")("(")("#")(27)(")")(")")(";");
t_("let")("isPrime")("=")("fn")("n")("->")("{");
t_("let")("d")("=")("#")(2)(";");
t_("while")("{")("if")("d")("*")("d")(">")("n")("then")("nothing")("else")("n")("%")("d")(">")("#")(0)("}");
t_("do")("d")("=")("d")("+")("#")(1)(";");
t_("d")("*")("d")(">")("n");
t_("}")(";");
t_("let")("range")("=")("fn")("from")("to")("->");
t_("if")("from")("<")("to")("then")("pair")("(")("from")(",")("range")("(")("from")("+")("#")(1)(",")("to")(")")(")")(";");
t_("let")("filter")("=")("fn")("list")("keep")("->")("if")("list")("then")("{");
t_("let")("rest")("=")("filter")("(")("tail")("(")("list")(")")(",")("keep")(")")(";");
t_("if")("keep")("(")("head")("(")("list")(")")(")")("then")("pair")("(")("head")("(")("list")(")")(",")("rest")(")");
t_("else")("rest");
t_("}")(";");
t_("let")("each")("=")("fn")("list")("action")("->")("while")("list")("do")("{");
t_("action")("(")("head")("(")("list")(")")(")")(";")("list")("=")("tail")("(")("list")(")");
t_("}")(";");
t_("let")("sum")("=")("#")(0)(";");
t_("let")("start")("=")("#")(2)(";");
t_("while")("start")("<")("#")(30000)("do")("{");
t_("each")("(")("filter")("(")("range")("(")("start")(",")("start")("+")("#")(200)(")")(",")("isPrime")(")")(",");
t_("fn")("prime")("->")("sum")("=")("{")("sum")("+")("prime")("}")("%")("#")(999983)(")")(";");
t_("start")("=")("start")("+")("#")(200);
t_("}")(";");
t_("show")("(")("sum")(")")(";");
t_("let")("collatz")("=")("fn")("n")("steps")("->");
t_("if")("n")("==")("#")(1)("or")("steps")(">")("#")(300)("then")("steps");
t_("else")("collatz")("(")("if")("n")("%")("#")(2)("==")("#")(0)("then")("n")("/")("#")(2);
t_("else")("#")(3)("*")("n")("+")("#")(1)(",")("steps")("+")("#")(1)(")")(";");
t_("let")("total")("=")("#")(0)(";");
t_("while")("start")(">")("#")(28000)("do")("{");
t_("total")("=")("total")("+")("collatz")("(")("start")(",")("#")(0)(")")(";")("start")("=")("start")("-")("#")(1);
t_("}")(";");
t_("show")("(")("total")(")");
Interpreter_().run_(tokens_);
})();
