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
class Pair$ {
init_(head_, tail_) {
(this.head_ = head_);
(this.tail_ = tail_);
return this;
}
}
Pair$.prototype.init_.isMethod = true;
const Pair_ = (head_, tail_) => new Pair$().init_(head_, tail_); Pair_.type = Pair$;
const reverseOnto_ = (list_, result_) => {
{  for (; (list_ !== null); (list_ = list_.tail_)) (result_ = Pair_(list_.head_, result_)); }
return result_;
return null;
};
const merge_ = (a_, b_) => {
let merged_ = null;
while (((a_ !== null) && (b_ !== null))) {
if ((a_.head_ <= b_.head_)) {
(merged_ = Pair_(a_.head_, merged_));
(a_ = a_.tail_);
} else {
(merged_ = Pair_(b_.head_, merged_));
(b_ = b_.tail_);
}
}
if ((a_ === null)) return reverseOnto_(merged_, b_);
return reverseOnto_(merged_, a_);
return null;
};
const sort_ = (list_) => {
if (((list_ === null) || (list_.tail_ === null))) return list_;
let left_ = null;
let right_ = null;
{  for (; (list_ !== null); (list_ = list_.tail_)) {
let longer_ = Pair_(list_.head_, right_);
(right_ = left_);
(left_ = longer_);
} }
return merge_(sort_(left_), sort_(right_));
return null;
};
const heightOf_ = (tree_) => {
if ((tree_ === null)) return 0;
return tree_.height_;
return null;
};
class Node$ {
init_(left_, key_, value_, right_) {
(this.left_ = left_);
(this.key_ = key_);
(this.value_ = value_);
(this.right_ = right_);
let tallest_ = heightOf_(left_);
if ((heightOf_(right_) > tallest_)) (tallest_ = heightOf_(right_));
(this.height_ = (tallest_ + 1));
return this;
}
withChildren_(left_, right_) {
return Node_(left_, this.key_, this.value_, right_);
return null;
}
lean_() {
return (heightOf_(this.right_) - heightOf_(this.left_));
return null;
}
rotateLeft_() {
return this.right_.withChildren_(this.withChildren_(this.left_, this.right_.left_), this.right_.right_);
return null;
}
rotateRight_() {
return this.left_.withChildren_(this.left_.left_, this.withChildren_(this.left_.right_, this.right_));
return null;
}
balance_() {
let tilt_ = this.lean_();
if ((tilt_ > 1)) {
if ((this.right_.lean_() >= 0)) return this.rotateLeft_();
return this.withChildren_(this.left_, this.right_.rotateRight_()).rotateLeft_();
}
if ((tilt_ < (-1))) {
if ((this.left_.lean_() <= 0)) return this.rotateRight_();
return this.withChildren_(this.left_.rotateLeft_(), this.right_).rotateRight_();
}
return this;
return null;
}
}
Node$.prototype.init_.isMethod = true;
Node$.prototype.withChildren_.isMethod = true;
Node$.prototype.lean_.isMethod = true;
Node$.prototype.rotateLeft_.isMethod = true;
Node$.prototype.rotateRight_.isMethod = true;
Node$.prototype.balance_.isMethod = true;
const Node_ = (left_, key_, value_, right_) => new Node$().init_(left_, key_, value_, right_); Node_.type = Node$;
const put_ = (tree_, key_, value_) => {
if ((tree_ === null)) return Node_(null, key_, value_, null);
if ((key_ < tree_.key_)) return tree_.withChildren_(put_(tree_.left_, key_, value_), tree_.right_).balance_();
if ((key_ > tree_.key_)) return tree_.withChildren_(tree_.left_, put_(tree_.right_, key_, value_)).balance_();
return Node_(tree_.left_, key_, value_, tree_.right_);
return null;
};
const get_ = (tree_, key_, fallback_) => {
while ((tree_ !== null)) {
if ((key_ === tree_.key_)) return tree_.value_;
if ((key_ < tree_.key_)) (tree_ = tree_.left_); else (tree_ = tree_.right_);
}
return fallback_;
return null;
};
const values_ = (tree_, rest_) => {
if ((tree_ === null)) return rest_;
return values_(tree_.left_, Pair_(tree_.value_, values_(tree_.right_, rest_)));
return null;
};
const checksum_ = (list_) => {
let sum_ = 0;
{  for (; (list_ !== null); (list_ = list_.tail_)) (sum_ = modulo_(((sum_ * 31) + list_.head_), 999983)); }
return sum_;
return null;
};
const main_ = () => {
let random_ = Random_(2024);
let sorted_ = null;
let histograms_ = null;
{ let pass_ = 0; for (; (pass_ < 16); (pass_ = (pass_ + 1))) {
let numbers_ = null;
let counts_ = null;
{ let i_ = 0; for (; (i_ < 15000); (i_ = (i_ + 1))) {
let number_ = random_.below_(8000);
(numbers_ = Pair_(number_, numbers_));
(counts_ = put_(counts_, number_, (get_(counts_, number_, 0) + 1)));
} }
(sorted_ = Pair_(checksum_(sort_(numbers_)), sorted_));
(histograms_ = Pair_(counts_, histograms_));
} }
show(checksum_(sorted_));
let sums_ = null;
{  for (; (histograms_ !== null); (histograms_ = histograms_.tail_)) (sums_ = Pair_(checksum_(values_(histograms_.head_, null)), sums_)); }
show(checksum_(sums_));
return null;
};
main_();
})();
