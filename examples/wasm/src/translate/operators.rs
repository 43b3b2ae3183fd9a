//! The table of the operators that are one call each.

use ripcord_core::ir::Opcode::*;
use ripcord_core::ir::Type::{F32, F64, I8, I16, I32, I64};
use ripcord_core::ir::{Condition, FloatCondition};
use wasmparser::{HeapType, Ieee32, Ieee64, MemArg, ValType};

use super::Translator;
use super::numbers::Sign;

macro_rules! operators {
    ($($($visit:ident)+ => $method:ident $arguments:tt;)*) => {
        impl Translator<'_> {$($(
            #[inline]
            pub(super) fn $visit(&mut self) {
                self.$method $arguments;
            }
        )+)*}
    };
}

/// Each method gets the operator's immediate after its own arguments.
macro_rules! accesses {
    (@one $visit:ident $method:ident($($argument:expr),*)) => {
        #[inline]
        pub(super) fn $visit(&mut self, access: MemArg) {
            self.$method($($argument,)* access);
        }
    };
    ($($($visit:ident)+ => $method:ident $arguments:tt;)*) => {
        impl Translator<'_> {$($(accesses!(@one $visit $method $arguments);)+)*}
    };
}

operators! {
    visit_drop => pop();
    visit_select => select();
    visit_i32_eqz => is_zero(I32);
    visit_i64_eqz visit_ref_is_null => is_zero(I64);

    visit_i32_eq visit_i64_eq => compare(Condition::Equal);
    visit_i32_ne visit_i64_ne => compare(Condition::NotEqual);
    visit_i32_lt_s visit_i64_lt_s => compare(Condition::Less);
    visit_i32_lt_u visit_i64_lt_u => compare(Condition::Below);
    visit_i32_gt_s visit_i64_gt_s => compare(Condition::Greater);
    visit_i32_gt_u visit_i64_gt_u => compare(Condition::Above);
    visit_i32_le_s visit_i64_le_s => compare(Condition::LessOrEqual);
    visit_i32_le_u visit_i64_le_u => compare(Condition::BelowOrEqual);
    visit_i32_ge_s visit_i64_ge_s => compare(Condition::GreaterOrEqual);
    visit_i32_ge_u visit_i64_ge_u => compare(Condition::AboveOrEqual);
    visit_f32_eq visit_f64_eq => float_compare(FloatCondition::Equal);
    visit_f32_ne visit_f64_ne => float_compare(FloatCondition::NotEqual);
    visit_f32_lt visit_f64_lt => float_compare(FloatCondition::Less);
    visit_f32_gt visit_f64_gt => float_compare(FloatCondition::Greater);
    visit_f32_le visit_f64_le => float_compare(FloatCondition::LessOrEqual);
    visit_f32_ge visit_f64_ge => float_compare(FloatCondition::GreaterOrEqual);

    visit_i32_clz visit_i64_clz => unary(LeadingZeros);
    visit_i32_ctz visit_i64_ctz => unary(TrailingZeros);
    visit_i32_popcnt visit_i64_popcnt => unary(CountOnes);
    visit_i32_add visit_i64_add => binary(Add);
    visit_i32_sub visit_i64_sub => binary(Sub);
    visit_i32_mul visit_i64_mul => binary(Mul);
    visit_i32_and visit_i64_and => binary(And);
    visit_i32_or visit_i64_or => binary(Or);
    visit_i32_xor visit_i64_xor => binary(Xor);
    visit_i32_shl visit_i64_shl => binary(Shl);
    visit_i32_shr_s visit_i64_shr_s => binary(Sar);
    visit_i32_shr_u visit_i64_shr_u => binary(Shr);
    visit_i32_rotl visit_i64_rotl => binary(Rotl);
    visit_i32_rotr visit_i64_rotr => binary(Rotr);
    visit_i32_div_s visit_i64_div_s => divide(SignedDiv);
    visit_i32_div_u visit_i64_div_u => divide(UnsignedDiv);
    visit_i32_rem_s visit_i64_rem_s => divide(SignedRem);
    visit_i32_rem_u visit_i64_rem_u => divide(UnsignedRem);

    visit_f32_abs visit_f64_abs => unary(FloatAbs);
    visit_f32_neg visit_f64_neg => unary(FloatNeg);
    visit_f32_ceil visit_f64_ceil => unary(Ceil);
    visit_f32_floor visit_f64_floor => unary(Floor);
    visit_f32_trunc visit_f64_trunc => unary(RoundToZero);
    visit_f32_nearest visit_f64_nearest => unary(RoundToEven);
    visit_f32_sqrt visit_f64_sqrt => unary(Sqrt);
    visit_f32_add visit_f64_add => binary(FloatAdd);
    visit_f32_sub visit_f64_sub => binary(FloatSub);
    visit_f32_mul visit_f64_mul => binary(FloatMul);
    visit_f32_div visit_f64_div => binary(FloatDiv);
    visit_f32_min visit_f64_min => binary(FloatMin);
    visit_f32_max visit_f64_max => binary(FloatMax);
    visit_f32_copysign visit_f64_copysign => binary(CopySign);

    visit_i32_wrap_i64 => convert(Truncate, I32);
    visit_i64_extend_i32_s => convert(SignExtend, I64);
    visit_i64_extend_i32_u => convert(ZeroExtend, I64);
    visit_f32_demote_f64 => convert(FloatResize, F32);
    visit_f64_promote_f32 => convert(FloatResize, F64);
    visit_i32_reinterpret_f32 => convert(Bitcast, I32);
    visit_i64_reinterpret_f64 => convert(Bitcast, I64);
    visit_f32_reinterpret_i32 => convert(Bitcast, F32);
    visit_f64_reinterpret_i64 => convert(Bitcast, F64);
    visit_i32_extend8_s => extend_low(I8, I32);
    visit_i32_extend16_s => extend_low(I16, I32);
    visit_i64_extend8_s => extend_low(I8, I64);
    visit_i64_extend16_s => extend_low(I16, I64);
    visit_i64_extend32_s => extend_low(I32, I64);
    visit_i32_trunc_f32_s visit_i32_trunc_f64_s => truncate_float(I32, Sign::Signed);
    visit_i32_trunc_f32_u visit_i32_trunc_f64_u => truncate_float(I32, Sign::Unsigned);
    visit_i64_trunc_f32_s visit_i64_trunc_f64_s => truncate_float(I64, Sign::Signed);
    visit_i64_trunc_f32_u visit_i64_trunc_f64_u => truncate_float(I64, Sign::Unsigned);
    visit_i32_trunc_sat_f32_s visit_i32_trunc_sat_f64_s => convert(FloatToSigned, I32);
    visit_i32_trunc_sat_f32_u visit_i32_trunc_sat_f64_u => convert(FloatToUnsigned, I32);
    visit_i64_trunc_sat_f32_s visit_i64_trunc_sat_f64_s => convert(FloatToSigned, I64);
    visit_i64_trunc_sat_f32_u visit_i64_trunc_sat_f64_u => convert(FloatToUnsigned, I64);
    visit_f32_convert_i32_s visit_f32_convert_i64_s => convert(SignedToFloat, F32);
    visit_f32_convert_i32_u visit_f32_convert_i64_u => convert(UnsignedToFloat, F32);
    visit_f64_convert_i32_s visit_f64_convert_i64_s => convert(SignedToFloat, F64);
    visit_f64_convert_i32_u visit_f64_convert_i64_u => convert(UnsignedToFloat, F64);
}

accesses! {
    visit_i32_load => load(I32);
    visit_i64_load => load(I64);
    visit_f32_load => load(F32);
    visit_f64_load => load(F64);
    visit_i32_load8_s => load_narrow(I8, SignExtend, I32);
    visit_i32_load8_u => load_narrow(I8, ZeroExtend, I32);
    visit_i32_load16_s => load_narrow(I16, SignExtend, I32);
    visit_i32_load16_u => load_narrow(I16, ZeroExtend, I32);
    visit_i64_load8_s => load_narrow(I8, SignExtend, I64);
    visit_i64_load8_u => load_narrow(I8, ZeroExtend, I64);
    visit_i64_load16_s => load_narrow(I16, SignExtend, I64);
    visit_i64_load16_u => load_narrow(I16, ZeroExtend, I64);
    visit_i64_load32_s => load_narrow(I32, SignExtend, I64);
    visit_i64_load32_u => load_narrow(I32, ZeroExtend, I64);
    visit_i32_store visit_i64_store visit_f32_store visit_f64_store => store();
    visit_i32_store8 visit_i64_store8 => store_narrow(I8);
    visit_i32_store16 visit_i64_store16 => store_narrow(I16);
    visit_i64_store32 => store_narrow(I32);
}

impl Translator<'_> {
    pub(super) fn visit_nop(&mut self) {}

    pub(super) fn visit_typed_select(&mut self, _: ValType) {
        self.select();
    }

    pub(super) fn visit_ref_null(&mut self, _: HeapType) {
        self.constant(I64, 0);
    }

    #[inline]
    pub(super) fn visit_i32_const(&mut self, number: i32) {
        self.constant(I32, number as u64);
    }

    #[inline]
    pub(super) fn visit_i64_const(&mut self, number: i64) {
        self.constant(I64, number as u64);
    }

    pub(super) fn visit_f32_const(&mut self, number: Ieee32) {
        self.constant(F32, number.bits().into());
    }

    pub(super) fn visit_f64_const(&mut self, number: Ieee64) {
        self.constant(F64, number.bits());
    }
}
