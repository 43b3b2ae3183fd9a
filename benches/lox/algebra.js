(function () { "use strict";
const truthy = (v) => v !== null && v !== false;
const bound = (o, v) => (typeof v === "function" && v.isMethod ? v.bind(o) : v);
const show = (v) => console.log(v === null ? "nil" : typeof v === "number" ? String(+v.toPrecision(6)) : String(v));
var clock_ = () => performance.now() / 1000;
class Formula$ {
isConstant_() {
return false;
return null;
}
equals_(number_) {
return false;
return null;
}
simplify_() {
return this;
return null;
}
size_() {
return 1;
return null;
}
}
Formula$.prototype.isConstant_.isMethod = true;
Formula$.prototype.equals_.isMethod = true;
Formula$.prototype.simplify_.isMethod = true;
Formula$.prototype.size_.isMethod = true;
const Formula_ = () => new Formula$(); Formula_.type = Formula$;
class Constant$ extends Formula_.type {
init_(value_) {
(this.value_ = value_);
return this;
}
isConstant_() {
return true;
return null;
}
equals_(number_) {
return (this.value_ === number_);
return null;
}
evaluate_(x_) {
return this.value_;
return null;
}
derive_() {
return Constant_(0);
return null;
}
}
Constant$.prototype.init_.isMethod = true;
Constant$.prototype.isConstant_.isMethod = true;
Constant$.prototype.equals_.isMethod = true;
Constant$.prototype.evaluate_.isMethod = true;
Constant$.prototype.derive_.isMethod = true;
const Constant_ = (value_) => new Constant$().init_(value_); Constant_.type = Constant$;
class Variable$ extends Formula_.type {
evaluate_(x_) {
return x_;
return null;
}
derive_() {
return Constant_(1);
return null;
}
}
Variable$.prototype.evaluate_.isMethod = true;
Variable$.prototype.derive_.isMethod = true;
const Variable_ = Variable$.prototype.init_ ? (...args) => new Variable$().init_(...args) : () => new Variable$(); Variable_.type = Variable$;
class Binary$ extends Formula_.type {
init_(left_, right_) {
(this.left_ = left_);
(this.right_ = right_);
return this;
}
size_() {
return ((1 + this.left_.size_()) + this.right_.size_());
return null;
}
simplify_() {
let result_ = this.rebuild_(this.left_.simplify_(), this.right_.simplify_());
if (truthy(((v) => truthy(v) ? this.right_.isConstant_() : v)(((result_.size_() === 3) && this.left_.isConstant_())))) {
return Constant_(result_.evaluate_(0));
}
return result_;
return null;
}
}
Binary$.prototype.init_.isMethod = true;
Binary$.prototype.size_.isMethod = true;
Binary$.prototype.simplify_.isMethod = true;
const Binary_ = (left_, right_) => new Binary$().init_(left_, right_); Binary_.type = Binary$;
class Sum$ extends Binary_.type {
evaluate_(x_) {
return (this.left_.evaluate_(x_) + this.right_.evaluate_(x_));
return null;
}
derive_() {
return Sum_(this.left_.derive_(), this.right_.derive_());
return null;
}
rebuild_(left_, right_) {
if (truthy(left_.equals_(0))) return right_;
if (truthy(right_.equals_(0))) return left_;
return Sum_(left_, right_);
return null;
}
}
Sum$.prototype.evaluate_.isMethod = true;
Sum$.prototype.derive_.isMethod = true;
Sum$.prototype.rebuild_.isMethod = true;
const Sum_ = Sum$.prototype.init_ ? (...args) => new Sum$().init_(...args) : () => new Sum$(); Sum_.type = Sum$;
class Difference$ extends Binary_.type {
evaluate_(x_) {
return (this.left_.evaluate_(x_) - this.right_.evaluate_(x_));
return null;
}
derive_() {
return Difference_(this.left_.derive_(), this.right_.derive_());
return null;
}
rebuild_(left_, right_) {
if (truthy(right_.equals_(0))) return left_;
return Difference_(left_, right_);
return null;
}
}
Difference$.prototype.evaluate_.isMethod = true;
Difference$.prototype.derive_.isMethod = true;
Difference$.prototype.rebuild_.isMethod = true;
const Difference_ = Difference$.prototype.init_ ? (...args) => new Difference$().init_(...args) : () => new Difference$(); Difference_.type = Difference$;
class Product$ extends Binary_.type {
evaluate_(x_) {
return (this.left_.evaluate_(x_) * this.right_.evaluate_(x_));
return null;
}
derive_() {
return Sum_(Product_(this.left_.derive_(), this.right_), Product_(this.left_, this.right_.derive_()));
return null;
}
rebuild_(left_, right_) {
if (truthy(((v) => truthy(v) ? v : right_.equals_(1))(left_.equals_(0)))) return left_;
if (truthy(((v) => truthy(v) ? v : left_.equals_(1))(right_.equals_(0)))) return right_;
return Product_(left_, right_);
return null;
}
}
Product$.prototype.evaluate_.isMethod = true;
Product$.prototype.derive_.isMethod = true;
Product$.prototype.rebuild_.isMethod = true;
const Product_ = Product$.prototype.init_ ? (...args) => new Product$().init_(...args) : () => new Product$(); Product_.type = Product$;
class Quotient$ extends Binary_.type {
evaluate_(x_) {
return (this.left_.evaluate_(x_) / this.right_.evaluate_(x_));
return null;
}
derive_() {
let top_ = Difference_(Product_(this.left_.derive_(), this.right_), Product_(this.left_, this.right_.derive_()));
return Quotient_(top_, Power_(this.right_, 2));
return null;
}
rebuild_(left_, right_) {
if (truthy(((v) => truthy(v) ? v : right_.equals_(1))(left_.equals_(0)))) return left_;
return Quotient_(left_, right_);
return null;
}
}
Quotient$.prototype.evaluate_.isMethod = true;
Quotient$.prototype.derive_.isMethod = true;
Quotient$.prototype.rebuild_.isMethod = true;
const Quotient_ = Quotient$.prototype.init_ ? (...args) => new Quotient$().init_(...args) : () => new Quotient$(); Quotient_.type = Quotient$;
class Power$ extends Formula_.type {
init_(base_, exponent_) {
(this.base_ = base_);
(this.exponent_ = exponent_);
return this;
}
size_() {
return (1 + this.base_.size_());
return null;
}
evaluate_(x_) {
let base_ = this.base_.evaluate_(x_);
let result_ = 1;
{ let i_ = 0; for (; (i_ < this.exponent_); (i_ = (i_ + 1))) (result_ = (result_ * base_)); }
return result_;
return null;
}
derive_() {
let outer_ = Product_(Constant_(this.exponent_), Power_(this.base_, (this.exponent_ - 1)));
return Product_(outer_, this.base_.derive_());
return null;
}
simplify_() {
if ((this.exponent_ === 0)) return Constant_(1);
if ((this.exponent_ === 1)) return this.base_.simplify_();
return Power_(this.base_.simplify_(), this.exponent_);
return null;
}
}
Power$.prototype.init_.isMethod = true;
Power$.prototype.size_.isMethod = true;
Power$.prototype.evaluate_.isMethod = true;
Power$.prototype.derive_.isMethod = true;
Power$.prototype.simplify_.isMethod = true;
const Power_ = (base_, exponent_) => new Power$().init_(base_, exponent_); Power_.type = Power$;
const integrate_ = (formula_, from_, to_, steps_) => {
let width_ = ((to_ - from_) / steps_);
let area_ = 0;
{ let i_ = 0; for (; (i_ < steps_); (i_ = (i_ + 1))) {
let x_ = (from_ + (i_ * width_));
(area_ = (((area_ + formula_.evaluate_(x_)) + (4 * formula_.evaluate_((x_ + (width_ / 2))))) + formula_.evaluate_((x_ + width_))));
} }
return ((area_ * width_) / 6);
return null;
};
const sample_ = (k_) => {
let x_ = Variable_();
let cubic_ = Difference_(Power_(Sum_(x_, Constant_(k_)), 3), Product_(Constant_(2), x_));
let bell_ = Quotient_(Constant_(1), Sum_(Constant_((1 + k_)), Power_(x_, 2)));
return Sum_(Product_(cubic_, bell_), Product_(x_, Difference_(x_, Constant_(k_))));
return null;
};
const main_ = () => {
let nodes_ = 0;
let area_ = 0;
{ let round_ = 1; for (; (round_ <= 150); (round_ = (round_ + 1))) {
let formula_ = sample_((round_ / 100));
{ let order_ = 0; for (; (order_ < 4); (order_ = (order_ + 1))) {
(formula_ = formula_.derive_().simplify_());
(nodes_ = (nodes_ + formula_.size_()));
(area_ = (area_ + integrate_(formula_, 0, 1, 40)));
} }
} }
show(nodes_);
show(area_);
return null;
};
main_();
})();
