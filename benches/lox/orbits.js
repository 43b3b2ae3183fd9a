(function () { "use strict";
const truthy = (v) => v !== null && v !== false;
const bound = (o, v) => (typeof v === "function" && v.isMethod ? v.bind(o) : v);
const show = (v) => console.log(v === null ? "nil" : typeof v === "number" ? String(+v.toPrecision(6)) : String(v));
var clock_ = () => performance.now() / 1000;
const sqrt_ = (x_) => {
let root_ = ((x_ + 1) / 2);
let previous_ = (root_ + 1);
while (((previous_ - root_) > 0.000000001)) {
(previous_ = root_);
(root_ = ((root_ + (x_ / root_)) / 2));
}
return root_;
return null;
};
class Body$ {
init_(mass_, x_, y_, z_, next_) {
(this.mass_ = mass_);
(this.x_ = x_);
(this.y_ = y_);
(this.z_ = z_);
(this.vx_ = 0);
(this.vy_ = 0);
(this.vz_ = 0);
(this.next_ = next_);
return this;
}
distanceTo_(other_) {
let dx_ = (this.x_ - other_.x_);
let dy_ = (this.y_ - other_.y_);
let dz_ = (this.z_ - other_.z_);
return sqrt_((((dx_ * dx_) + (dy_ * dy_)) + (dz_ * dz_)));
return null;
}
attract_(other_, dt_) {
let distance_ = this.distanceTo_(other_);
let pull_ = (dt_ / ((distance_ * distance_) * distance_));
let dx_ = ((other_.x_ - this.x_) * pull_);
let dy_ = ((other_.y_ - this.y_) * pull_);
let dz_ = ((other_.z_ - this.z_) * pull_);
(this.vx_ = (this.vx_ + (dx_ * other_.mass_)));
(this.vy_ = (this.vy_ + (dy_ * other_.mass_)));
(this.vz_ = (this.vz_ + (dz_ * other_.mass_)));
(other_.vx_ = (other_.vx_ - (dx_ * this.mass_)));
(other_.vy_ = (other_.vy_ - (dy_ * this.mass_)));
(other_.vz_ = (other_.vz_ - (dz_ * this.mass_)));
return null;
}
drift_(dt_) {
(this.x_ = (this.x_ + (this.vx_ * dt_)));
(this.y_ = (this.y_ + (this.vy_ * dt_)));
(this.z_ = (this.z_ + (this.vz_ * dt_)));
return null;
}
kineticEnergy_() {
return ((this.mass_ * (((this.vx_ * this.vx_) + (this.vy_ * this.vy_)) + (this.vz_ * this.vz_))) / 2);
return null;
}
}
Body$.prototype.init_.isMethod = true;
Body$.prototype.distanceTo_.isMethod = true;
Body$.prototype.attract_.isMethod = true;
Body$.prototype.drift_.isMethod = true;
Body$.prototype.kineticEnergy_.isMethod = true;
const Body_ = (mass_, x_, y_, z_, next_) => new Body$().init_(mass_, x_, y_, z_, next_); Body_.type = Body$;
class System$ {
init_() {
(this.bodies_ = Body_(1, 0, 0, 0, null));
return this;
}
addPlanet_(mass_, radius_, tilt_) {
let planet_ = Body_(mass_, radius_, 0, (radius_ * tilt_), this.bodies_);
(planet_.vy_ = sqrt_((1 / radius_)));
(this.bodies_ = planet_);
return null;
}
step_(dt_) {
{ let a_ = this.bodies_; for (; (a_ !== null); (a_ = a_.next_)) {
{ let b_ = a_.next_; for (; (b_ !== null); (b_ = b_.next_)) a_.attract_(b_, dt_); }
} }
{ let body_ = this.bodies_; for (; (body_ !== null); (body_ = body_.next_)) body_.drift_(dt_); }
return null;
}
energy_() {
let total_ = 0;
{ let a_ = this.bodies_; for (; (a_ !== null); (a_ = a_.next_)) {
(total_ = (total_ + a_.kineticEnergy_()));
{ let b_ = a_.next_; for (; (b_ !== null); (b_ = b_.next_)) {
(total_ = (total_ - ((a_.mass_ * b_.mass_) / a_.distanceTo_(b_))));
} }
} }
return total_;
return null;
}
}
System$.prototype.init_.isMethod = true;
System$.prototype.addPlanet_.isMethod = true;
System$.prototype.step_.isMethod = true;
System$.prototype.energy_.isMethod = true;
const System_ = () => new System$().init_(); System_.type = System$;
const main_ = () => {
let system_ = System_();
system_.addPlanet_(0.00002, 0.4, 0.05);
system_.addPlanet_(0.0002, 0.75, (-0.02));
system_.addPlanet_(0.0003, 1.2, 0.01);
system_.addPlanet_(0.0001, 1.9, 0.03);
system_.addPlanet_(0.001, 3.4, (-0.01));
show((system_.energy_() * 1000));
{ let i_ = 0; for (; (i_ < 1200000); (i_ = (i_ + 1))) system_.step_(0.001); }
show((system_.energy_() * 1000));
{ let body_ = system_.bodies_; for (; (body_ !== null); (body_ = body_.next_)) show(body_.x_); }
return null;
};
main_();
})();
