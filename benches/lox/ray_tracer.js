(function () { "use strict";
const truthy = (v) => v !== null && v !== false;
const bound = (o, v) => (typeof v === "function" && v.isMethod ? v.bind(o) : v);
const show = (v) => console.log(v === null ? "nil" : typeof v === "number" ? String(+v.toPrecision(6)) : String(v));
var clock_ = () => performance.now() / 1000;
const sqrt_ = (x_) => {
let root_ = ((x_ + 1) / 2);
{ let i_ = 0; for (; (i_ < 7); (i_ = (i_ + 1))) (root_ = ((root_ + (x_ / root_)) / 2)); }
return root_;
return null;
};
class Vector$ {
init_(x_, y_, z_) {
(this.x_ = x_);
(this.y_ = y_);
(this.z_ = z_);
return this;
}
plus_(other_) {
return Vector_((this.x_ + other_.x_), (this.y_ + other_.y_), (this.z_ + other_.z_));
return null;
}
minus_(other_) {
return Vector_((this.x_ - other_.x_), (this.y_ - other_.y_), (this.z_ - other_.z_));
return null;
}
times_(other_) {
return Vector_((this.x_ * other_.x_), (this.y_ * other_.y_), (this.z_ * other_.z_));
return null;
}
scale_(factor_) {
return Vector_((this.x_ * factor_), (this.y_ * factor_), (this.z_ * factor_));
return null;
}
dot_(other_) {
return (((this.x_ * other_.x_) + (this.y_ * other_.y_)) + (this.z_ * other_.z_));
return null;
}
unit_() {
return this.scale_((1 / sqrt_(this.dot_(this))));
return null;
}
reflect_(normal_) {
return this.minus_(normal_.scale_((2 * this.dot_(normal_))));
return null;
}
}
Vector$.prototype.init_.isMethod = true;
Vector$.prototype.plus_.isMethod = true;
Vector$.prototype.minus_.isMethod = true;
Vector$.prototype.times_.isMethod = true;
Vector$.prototype.scale_.isMethod = true;
Vector$.prototype.dot_.isMethod = true;
Vector$.prototype.unit_.isMethod = true;
Vector$.prototype.reflect_.isMethod = true;
const Vector_ = (x_, y_, z_) => new Vector$().init_(x_, y_, z_); Vector_.type = Vector$;
class Ray$ {
init_(origin_, direction_) {
(this.origin_ = origin_);
(this.direction_ = direction_);
return this;
}
at_(distance_) {
return this.origin_.plus_(this.direction_.scale_(distance_));
return null;
}
}
Ray$.prototype.init_.isMethod = true;
Ray$.prototype.at_.isMethod = true;
const Ray_ = (origin_, direction_) => new Ray$().init_(origin_, direction_); Ray_.type = Ray$;
class Hit$ {
init_(shape_, distance_) {
(this.shape_ = shape_);
(this.distance_ = distance_);
return this;
}
}
Hit$.prototype.init_.isMethod = true;
const Hit_ = (shape_, distance_) => new Hit$().init_(shape_, distance_); Hit_.type = Hit$;
var EPSILON_ = 0.0001;
var BLACK_ = Vector_(0, 0, 0);
class Sphere$ {
init_(center_, radius_, color_, gloss_) {
(this.center_ = center_);
(this.radius_ = radius_);
(this.color_ = color_);
(this.gloss_ = gloss_);
return this;
}
intersect_(ray_) {
let offset_ = this.center_.minus_(ray_.origin_);
let along_ = offset_.dot_(ray_.direction_);
if ((along_ < 0)) return null;
let inside_ = (((this.radius_ * this.radius_) - offset_.dot_(offset_)) + (along_ * along_));
if ((inside_ < 0)) return null;
return Hit_(this, (along_ - sqrt_(inside_)));
return null;
}
normalAt_(point_) {
return point_.minus_(this.center_).scale_((1 / this.radius_));
return null;
}
}
Sphere$.prototype.init_.isMethod = true;
Sphere$.prototype.intersect_.isMethod = true;
Sphere$.prototype.normalAt_.isMethod = true;
const Sphere_ = (center_, radius_, color_, gloss_) => new Sphere$().init_(center_, radius_, color_, gloss_); Sphere_.type = Sphere$;
class Plane$ {
init_(up_, height_, color_, gloss_) {
(this.up_ = up_);
(this.height_ = height_);
(this.color_ = color_);
(this.gloss_ = gloss_);
return this;
}
intersect_(ray_) {
let slope_ = this.up_.dot_(ray_.direction_);
if ((slope_ > (-0.05))) return null;
return Hit_(this, ((this.height_ - this.up_.dot_(ray_.origin_)) / slope_));
return null;
}
normalAt_(point_) {
return this.up_;
return null;
}
}
Plane$.prototype.init_.isMethod = true;
Plane$.prototype.intersect_.isMethod = true;
Plane$.prototype.normalAt_.isMethod = true;
const Plane_ = (up_, height_, color_, gloss_) => new Plane$().init_(up_, height_, color_, gloss_); Plane_.type = Plane$;
class Light$ {
init_(position_, color_) {
(this.position_ = position_);
(this.color_ = color_);
return this;
}
}
Light$.prototype.init_.isMethod = true;
const Light_ = (position_, color_) => new Light$().init_(position_, color_); Light_.type = Light$;
class Link$ {
init_(item_, next_) {
(this.item_ = item_);
(this.next_ = next_);
return this;
}
}
Link$.prototype.init_.isMethod = true;
const Link_ = (item_, next_) => new Link$().init_(item_, next_); Link_.type = Link$;
class Scene$ {
init_() {
(this.shapes_ = null);
(this.lights_ = null);
return this;
}
addShape_(shape_) {
(this.shapes_ = Link_(shape_, this.shapes_));
return null;
}
addLight_(light_) {
(this.lights_ = Link_(light_, this.lights_));
return null;
}
nearest_(ray_) {
let best_ = null;
{ let link_ = this.shapes_; for (; (link_ !== null); (link_ = link_.next_)) {
let hit_ = link_.item_.intersect_(ray_);
if ((((hit_ !== null) && (hit_.distance_ > EPSILON_)) && ((best_ === null) || (hit_.distance_ < best_.distance_)))) (best_ = hit_);
} }
return best_;
return null;
}
illuminate_(point_, normal_) {
let total_ = Vector_(0.1, 0.1, 0.1);
{ let link_ = this.lights_; for (; (link_ !== null); (link_ = link_.next_)) {
let toLight_ = link_.item_.position_.minus_(point_).unit_();
let facing_ = toLight_.dot_(normal_);
if (((facing_ > 0) && (this.nearest_(Ray_(point_, toLight_)) === null))) {
(total_ = total_.plus_(link_.item_.color_.scale_(facing_)));
}
} }
return total_;
return null;
}
trace_(ray_, bounces_) {
let hit_ = this.nearest_(ray_);
if ((hit_ === null)) return Vector_(0.3, 0.5, 0.8).scale_((0.6 + (0.4 * ray_.direction_.y_)));
let point_ = ray_.at_(hit_.distance_);
let normal_ = hit_.shape_.normalAt_(point_);
let color_ = hit_.shape_.color_.times_(this.illuminate_(point_, normal_));
if ((bounces_ === 0)) return color_;
let mirrored_ = this.trace_(Ray_(point_, ray_.direction_.reflect_(normal_)), (bounces_ - 1));
return color_.plus_(mirrored_.scale_(hit_.shape_.gloss_));
return null;
}
}
Scene$.prototype.init_.isMethod = true;
Scene$.prototype.addShape_.isMethod = true;
Scene$.prototype.addLight_.isMethod = true;
Scene$.prototype.nearest_.isMethod = true;
Scene$.prototype.illuminate_.isMethod = true;
Scene$.prototype.trace_.isMethod = true;
const Scene_ = () => new Scene$().init_(); Scene_.type = Scene$;
const render_ = (scene_, size_) => {
let eye_ = Vector_(0, 1.5, (-5));
let total_ = BLACK_;
{ let row_ = 0; for (; (row_ < size_); (row_ = (row_ + 1))) {
{ let column_ = 0; for (; (column_ < size_); (column_ = (column_ + 1))) {
let direction_ = Vector_(((column_ / size_) - 0.5), (0.35 - (row_ / size_)), 1).unit_();
(total_ = total_.plus_(scene_.trace_(Ray_(eye_, direction_), 3)));
} }
} }
return total_.scale_((255 / (size_ * size_)));
return null;
};
var scene_ = Scene_();
scene_.addShape_(Plane_(Vector_(0, 1, 0), 0, Vector_(0.8, 0.8, 0.7), 0.2));
scene_.addShape_(Sphere_(Vector_(0, 1, 1), 1, Vector_(0.9, 0.2, 0.2), 0.5));
scene_.addShape_(Sphere_(Vector_((-1.7), 0.6, 0), 0.6, Vector_(0.2, 0.9, 0.3), 0.3));
scene_.addShape_(Sphere_(Vector_(1.6, 0.7, 0.2), 0.7, Vector_(0.2, 0.3, 0.9), 0.7));
scene_.addShape_(Sphere_(Vector_(0.4, 0.3, (-1.2)), 0.3, Vector_(0.9, 0.9, 0.2), 0.1));
scene_.addLight_(Light_(Vector_((-4), 6, (-3)), Vector_(0.7, 0.6, 0.5)));
scene_.addLight_(Light_(Vector_(5, 4, (-2)), Vector_(0.3, 0.3, 0.4)));
var average_ = render_(scene_, 680);
show(average_.x_);
show(average_.y_);
show(average_.z_);
})();
