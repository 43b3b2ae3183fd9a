(function () { "use strict";
const truthy = (v) => v !== null && v !== false;
const bound = (o, v) => (typeof v === "function" && v.isMethod ? v.bind(o) : v);
const show = (v) => console.log(v === null ? "nil" : typeof v === "number" ? String(+v.toPrecision(6)) : String(v));
var clock_ = () => performance.now() / 1000;
const ackermann_ = (m_, n_) => {
if ((m_ === 0)) return (n_ + 1);
if ((n_ === 0)) return ackermann_((m_ - 1), 1);
return ackermann_((m_ - 1), ackermann_(m_, (n_ - 1)));
return null;
};
const isEven_ = (n_) => {
if ((n_ === 0)) return true;
return isOdd_((n_ - 1));
return null;
};
const isOdd_ = (n_) => {
if ((n_ === 0)) return false;
return isEven_((n_ - 1));
return null;
};
const partitions_ = (total_, largest_) => {
if ((total_ === 0)) return 1;
if (((total_ < 0) || (largest_ === 0))) return 0;
return (partitions_((total_ - largest_), largest_) + partitions_(total_, (largest_ - 1)));
return null;
};
class Queen$ {
init_(column_, previous_) {
(this.column_ = column_);
(this.previous_ = previous_);
return this;
}
}
Queen$.prototype.init_.isMethod = true;
const Queen_ = (column_, previous_) => new Queen$().init_(column_, previous_); Queen_.type = Queen$;
const isSafe_ = (column_, queen_, distance_) => {
if ((queen_ === null)) return true;
let gap_ = (queen_.column_ - column_);
if ((((gap_ === 0) || (gap_ === distance_)) || (gap_ === (-distance_)))) return false;
return isSafe_(column_, queen_.previous_, (distance_ + 1));
return null;
};
const placeQueens_ = (size_, row_, placed_) => {
if ((row_ === size_)) return 1;
let solutions_ = 0;
{ let column_ = 0; for (; (column_ < size_); (column_ = (column_ + 1))) {
if (truthy(isSafe_(column_, placed_, 1))) (solutions_ = (solutions_ + placeQueens_(size_, (row_ + 1), Queen_(column_, placed_))));
} }
return solutions_;
return null;
};
const countEvens_ = (limit_) => {
if ((limit_ === 0)) return 0;
if (truthy(isEven_(limit_))) return (1 + countEvens_((limit_ - 1)));
return countEvens_((limit_ - 1));
return null;
};
show(ackermann_(3, 9));
show(countEvens_(6000));
{ let total_ = 56; for (; (total_ <= 70); (total_ = (total_ + 2))) show((partitions_(total_, total_) / 1000)); }
{ let size_ = 8; for (; (size_ <= 11); (size_ = (size_ + 1))) show(placeQueens_(size_, 0, null)); }
})();
