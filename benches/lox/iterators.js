(function () { "use strict";
const truthy = (v) => v !== null && v !== false;
const bound = (o, v) => (typeof v === "function" && v.isMethod ? v.bind(o) : v);
const show = (v) => console.log(v === null ? "nil" : typeof v === "number" ? String(+v.toPrecision(6)) : String(v));
var clock_ = () => performance.now() / 1000;
const range_ = (from_, to_) => {
let current_ = (from_ - 1);
const next_ = () => {
(current_ = (current_ + 1));
if ((current_ < to_)) return current_;
return null;
return null;
};
return next_;
return null;
};
const map_ = (source_, transform_) => {
const next_ = () => {
let item_ = source_();
if ((item_ === null)) return null;
return transform_(item_);
return null;
};
return next_;
return null;
};
const filter_ = (source_, accept_) => {
const next_ = () => {
let item_ = source_();
while (((item_ !== null) && !truthy(accept_(item_)))) (item_ = source_());
return item_;
return null;
};
return next_;
return null;
};
const take_ = (source_, count_) => {
const next_ = () => {
if ((count_ === 0)) return null;
(count_ = (count_ - 1));
return source_();
return null;
};
return next_;
return null;
};
const zip_ = (left_, right_, combine_) => {
const next_ = () => {
let a_ = left_();
let b_ = right_();
if (((a_ === null) || (b_ === null))) return null;
return combine_(a_, b_);
return null;
};
return next_;
return null;
};
const flatMap_ = (source_, expand_) => {
let inner_ = null;
const next_ = () => {
while (true) {
if ((inner_ !== null)) {
let item_ = inner_();
if ((item_ !== null)) return item_;
}
let seed_ = source_();
if ((seed_ === null)) return null;
(inner_ = expand_(seed_));
}
return null;
};
return next_;
return null;
};
const fold_ = (source_, total_, combine_) => {
{ let item_ = source_(); for (; (item_ !== null); (item_ = source_())) (total_ = combine_(total_, item_)); }
return total_;
return null;
};
const compose_ = (outer_, inner_) => {
const composed_ = (x_) => {
return outer_(inner_(x_));
return null;
};
return composed_;
return null;
};
const scaleBy_ = (factor_) => {
const scale_ = (x_) => {
return (x_ * factor_);
return null;
};
return scale_;
return null;
};
const everyNth_ = (n_) => {
let seen_ = 0;
const accept_ = (item_) => {
(seen_ = (seen_ + 1));
if ((seen_ < n_)) return false;
(seen_ = 0);
return true;
return null;
};
return accept_;
return null;
};
const movingAverage_ = (weight_) => {
let average_ = 0;
const update_ = (x_) => {
(average_ = (average_ + ((x_ - average_) * weight_)));
return average_;
return null;
};
return update_;
return null;
};
const add_ = (a_, b_) => {
return (a_ + b_);
return null;
};
const multiply_ = (a_, b_) => {
return (a_ * b_);
return null;
};
const square_ = (x_) => {
return (x_ * x_);
return null;
};
const max_ = (a_, b_) => {
if ((a_ > b_)) return a_;
return b_;
return null;
};
const sumOfSquares_ = (n_) => {
return fold_(map_(filter_(range_(0, n_), everyNth_(3)), compose_(square_, scaleBy_((1 / n_)))), 0, add_);
return null;
};
const smoothedPeak_ = (n_) => {
let products_ = zip_(range_(0, n_), map_(range_(0, n_), scaleBy_(0.5)), multiply_);
return (fold_(map_(take_(products_, (n_ / 2)), movingAverage_(0.1)), 0, max_) / (n_ * n_));
return null;
};
const pointsInCircle_ = (radius_) => {
const row_ = (y_) => {
const inside_ = (x_) => {
return (((x_ * x_) + (y_ * y_)) < (radius_ * radius_));
return null;
};
return filter_(range_(0, radius_), inside_);
return null;
};
const count_ = (total_, item_) => {
return (total_ + 1);
return null;
};
return fold_(flatMap_(range_(0, radius_), row_), 0, count_);
return null;
};
const main_ = () => {
let rounds_ = 2400;
let squares_ = 0;
let peaks_ = 0;
let quarters_ = 0;
{ let round_ = 0; for (; (round_ < rounds_); (round_ = (round_ + 1))) {
(squares_ = (squares_ + sumOfSquares_((2000 + round_))));
(peaks_ = (peaks_ + smoothedPeak_((2000 + (2 * round_)))));
(quarters_ = (quarters_ + (pointsInCircle_(50) / 2500)));
} }
show((squares_ / rounds_));
show(peaks_);
show(((4 * quarters_) / rounds_));
return null;
};
main_();
})();
