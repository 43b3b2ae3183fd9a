(function () { "use strict";
const truthy = (v) => v !== null && v !== false;
const bound = (o, v) => (typeof v === "function" && v.isMethod ? v.bind(o) : v);
const show = (v) => console.log(v === null ? "nil" : typeof v === "number" ? String(+v.toPrecision(6)) : String(v));
var clock_ = () => performance.now() / 1000;
const round_ = (x_) => {
return ((x_ + 6755399441055744) - 6755399441055744);
return null;
};
const modulo_ = (a_, b_) => {
let rest_ = (a_ - (b_ * round_((a_ / b_))));
if ((rest_ < 0)) return (rest_ + b_);
return rest_;
return null;
};
class Random$ {
init_(seed_) {
(this.state_ = seed_);
return this;
}
below_(limit_) {
(this.state_ = modulo_((this.state_ * 48271), 2147483647));
return modulo_(this.state_, limit_);
return null;
}
}
Random$.prototype.init_.isMethod = true;
Random$.prototype.below_.isMethod = true;
const Random_ = (seed_) => new Random$().init_(seed_); Random_.type = Random$;
class Event$ {
init_(time_, action_) {
(this.time_ = time_);
(this.action_ = action_);
(this.left_ = null);
(this.right_ = null);
return this;
}
}
Event$.prototype.init_.isMethod = true;
const Event_ = (time_, action_) => new Event$().init_(time_, action_); Event_.type = Event$;
const meld_ = (a_, b_) => {
if ((a_ === null)) return b_;
if ((b_ === null)) return a_;
if ((b_.time_ < a_.time_)) return meld_(b_, a_);
let merged_ = meld_(a_.right_, b_);
(a_.right_ = a_.left_);
(a_.left_ = merged_);
return a_;
return null;
};
class Simulation$ {
init_() {
(this.now_ = 0);
(this.events_ = null);
(this.random_ = Random_(7));
return this;
}
after_(delay_, action_) {
(this.events_ = meld_(this.events_, Event_((this.now_ + delay_), action_)));
return null;
}
run_() {
while ((this.events_ !== null)) {
let event_ = this.events_;
(this.events_ = meld_(event_.left_, event_.right_));
(this.now_ = event_.time_);
event_.action_();
}
return null;
}
}
Simulation$.prototype.init_.isMethod = true;
Simulation$.prototype.after_.isMethod = true;
Simulation$.prototype.run_.isMethod = true;
const Simulation_ = () => new Simulation$().init_(); Simulation_.type = Simulation$;
class Queue$ {
init_() {
(this.first_ = null);
(this.last_ = null);
return this;
}
isEmpty_() {
return (this.first_ === null);
return null;
}
push_(order_) {
(order_.behind_ = null);
if (truthy(this.isEmpty_())) (this.first_ = order_); else (this.last_.behind_ = order_);
(this.last_ = order_);
return null;
}
pop_() {
let order_ = this.first_;
(this.first_ = order_.behind_);
return order_;
return null;
}
}
Queue$.prototype.init_.isMethod = true;
Queue$.prototype.isEmpty_.isMethod = true;
Queue$.prototype.push_.isMethod = true;
Queue$.prototype.pop_.isMethod = true;
const Queue_ = () => new Queue$().init_(); Queue_.type = Queue$;
class Order$ {
init_(placed_, items_, service_) {
(this.placed_ = placed_);
(this.items_ = items_);
(this.service_ = service_);
(this.route_ = "");
return this;
}
}
Order$.prototype.init_.isMethod = true;
const Order_ = (placed_, items_, service_) => new Order$().init_(placed_, items_, service_); Order_.type = Order$;
class Station$ {
init_(simulation_, name_, workers_, next_) {
(this.simulation_ = simulation_);
(this.name_ = name_);
(this.idle_ = workers_);
(this.next_ = next_);
(this.urgent_ = Queue_());
(this.waiting_ = Queue_());
return this;
}
accept_(order_) {
if ((this.idle_ > 0)) this.start_(order_); else if ((order_.service_ === "express")) this.urgent_.push_(order_); else this.waiting_.push_(order_);
return null;
}
start_(order_) {
(this.idle_ = (this.idle_ - 1));
const done_ = () => {
(this.idle_ = (this.idle_ + 1));
if (!truthy(this.urgent_.isEmpty_())) this.start_(this.urgent_.pop_()); else if (!truthy(this.waiting_.isEmpty_())) this.start_(this.waiting_.pop_());
this.finish_(order_);
return null;
};
this.simulation_.after_(this.duration_(order_), done_);
return null;
}
finish_(order_) {
(order_.route_ = (order_.route_ + this.name_));
this.next_.accept_(order_);
return null;
}
}
Station$.prototype.init_.isMethod = true;
Station$.prototype.accept_.isMethod = true;
Station$.prototype.start_.isMethod = true;
Station$.prototype.finish_.isMethod = true;
const Station_ = (simulation_, name_, workers_, next_) => new Station$().init_(simulation_, name_, workers_, next_); Station_.type = Station$;
class Picking$ extends Station_.type {
duration_(order_) {
return ((10 * order_.items_) + this.simulation_.random_.below_(30));
return null;
}
}
Picking$.prototype.duration_.isMethod = true;
const Picking_ = Picking$.prototype.init_ ? (...args) => new Picking$().init_(...args) : () => new Picking$(); Picking_.type = Picking$;
class Packing$ extends Station_.type {
duration_(order_) {
return (15 + (2 * order_.items_));
return null;
}
}
Packing$.prototype.duration_.isMethod = true;
const Packing_ = Packing$.prototype.init_ ? (...args) => new Packing$().init_(...args) : () => new Packing$(); Packing_.type = Packing$;
class Inspection$ extends Station_.type {
duration_(order_) {
return (5 + this.simulation_.random_.below_(10));
return null;
}
finish_(order_) {
if ((this.simulation_.random_.below_(20) === 0)) this.rework_.accept_(order_); else super.finish_(order_);
return null;
}
}
Inspection$.prototype.duration_.isMethod = true;
Inspection$.prototype.finish_.isMethod = true;
const Inspection_ = Inspection$.prototype.init_ ? (...args) => new Inspection$().init_(...args) : () => new Inspection$(); Inspection_.type = Inspection$;
class Dock$ {
init_(simulation_) {
(this.simulation_ = simulation_);
(this.shipped_ = 0);
(this.flawless_ = 0);
(this.delay_ = 0);
return this;
}
accept_(order_) {
(this.shipped_ = (this.shipped_ + 1));
(this.delay_ = ((this.delay_ + this.simulation_.now_) - order_.placed_));
if ((order_.route_ === "pick pack check ")) (this.flawless_ = (this.flawless_ + 1));
return null;
}
}
Dock$.prototype.init_.isMethod = true;
Dock$.prototype.accept_.isMethod = true;
const Dock_ = (simulation_) => new Dock$().init_(simulation_); Dock_.type = Dock$;
const main_ = () => {
let simulation_ = Simulation_();
let dock_ = Dock_(simulation_);
let inspection_ = Inspection_(simulation_, "check ", 2, dock_);
let packing_ = Packing_(simulation_, "pack ", 4, inspection_);
let picking_ = Picking_(simulation_, "pick ", 9, packing_);
(inspection_.rework_ = packing_);
let remaining_ = 350000;
const arrive_ = () => {
let service_ = "standard";
if ((simulation_.random_.below_(5) === 0)) (service_ = "express");
picking_.accept_(Order_(simulation_.now_, (1 + simulation_.random_.below_(8)), service_));
(remaining_ = (remaining_ - 1));
if ((remaining_ > 0)) simulation_.after_((1 + simulation_.random_.below_(14)), arrive_);
return null;
};
arrive_();
simulation_.run_();
show(dock_.shipped_);
show(dock_.flawless_);
show((dock_.delay_ / dock_.shipped_));
return null;
};
main_();
})();
