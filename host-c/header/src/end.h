
/* Whether a call has given an id, and not the zero that stands for an error. */
#define RIPCORD_IS_SET(thing) ((thing).id != 0)

#ifdef __SSE2__
/* A constant of type RIPCORD_F64. */
static inline ripcord_value ripcord_f64(ripcord_builder *b, double number) {
    uint64_t bits;
    __builtin_memcpy(&bits, &number, sizeof bits);
    return ripcord_constant(b, RIPCORD_F64, bits);
}
#endif

#endif
