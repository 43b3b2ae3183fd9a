(function () { "use strict";
const truthy = (v) => v !== null && v !== false;
const bound = (o, v) => (typeof v === "function" && v.isMethod ? v.bind(o) : v);
const show = (v) => console.log(v === null ? "nil" : typeof v === "number" ? String(+v.toPrecision(6)) : String(v));
var clock_ = () => performance.now() / 1000;
var size_ = 800;
var limit_ = 200;
var inside_ = 0;
var row_ = 0;
var column_ = null;
var re_ = null;
var im_ = null;
var steps_ = null;
while ((row_ < size_)) {
(column_ = 0);
while ((column_ < size_)) {
(re_ = 0);
(im_ = 0);
(steps_ = 0);
while (((steps_ < limit_) && (((re_ * re_) + (im_ * im_)) <= 4))) {
let nextRe_ = ((((re_ * re_) - (im_ * im_)) + ((2.5 * column_) / size_)) - 2);
(im_ = ((((2 * re_) * im_) + ((2.5 * row_) / size_)) - 1.25));
(re_ = nextRe_);
(steps_ = (steps_ + 1));
}
if ((steps_ === limit_)) (inside_ = (inside_ + 1));
(column_ = (column_ + 1));
}
(row_ = (row_ + 1));
}
show(((6.25 * inside_) / (size_ * size_)));
var sigma_ = 10;
var rho_ = 28;
var beta_ = (8 / 3);
var dt_ = 0.001;
var x_ = 1;
var y_ = 1;
var z_ = 1;
var wing_ = "right";
var changes_ = 0;
{ let tick_ = 0; for (; (tick_ < 25000000); (tick_ = (tick_ + 1))) {
let dx_ = (sigma_ * (y_ - x_));
let dy_ = ((x_ * (rho_ - z_)) - y_);
let dz_ = ((x_ * y_) - (beta_ * z_));
(x_ = (x_ + (dx_ * dt_)));
(y_ = (y_ + (dy_ * dt_)));
(z_ = (z_ + (dz_ * dt_)));
if (((wing_ === "right") && (x_ < 0))) {
(wing_ = "left");
(changes_ = (changes_ + 1));
} else if (((wing_ === "left") && (x_ > 0))) {
(wing_ = "right");
(changes_ = (changes_ + 1));
}
} }
show(changes_);
show(wing_);
var largest_ = 1600;
var coprime_ = 0;
var a_ = null;
var b_ = null;
{ let m_ = 1; for (; (m_ <= largest_); (m_ = (m_ + 1))) {
{ let n_ = 1; for (; (n_ < m_); (n_ = (n_ + 1))) {
(a_ = m_);
(b_ = n_);
while ((a_ !== b_)) {
if ((a_ > b_)) (a_ = (a_ - b_)); else (b_ = (b_ - a_));
}
if ((a_ === 1)) (coprime_ = (coprime_ + 1));
} }
} }
show(coprime_);
})();
