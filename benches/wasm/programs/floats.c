// Five floating-point kernels that take similar times. Every bit of their results is in the checksum.
#include <math.h>

#include "driver.h"

static uint32_t checksum, seed;

static void record(double result) {
    // The bits of a NaN may differ between engines.
    require(isfinite(result));
    checksum = add_to_checksum(checksum, &result, sizeof result);
}

// Between -1 and 1.
static double uniform(void) { return (double)(int32_t)next_random(&seed) / INT32_MAX; }

typedef struct { double x, y, z; } Vector;

static Vector random_vector(void) {
    double x = uniform(), y = uniform();
    return (Vector){x, y, uniform()};
}

static double dot(Vector left, Vector right) { return left.x * right.x + left.y * right.y + left.z * right.z; }

static Vector step(Vector from, Vector direction, double distance) {
    return (Vector){from.x + direction.x * distance, from.y + direction.y * distance, from.z + direction.z * distance};
}

static Vector difference(Vector to, Vector from) { return step(to, from, -1); }
static Vector unit(Vector vector) { return step((Vector){0}, vector, 1 / sqrt(dot(vector, vector))); }

// Bodies of equal mass under gravity.
__attribute__((noinline)) static void orbit(void) {
    enum { BODIES = 48, STEPS = 3000 };
    const double TICK = 1e-3, SOFTENING = 1e-2;
    Vector positions[BODIES], velocities[BODIES] = {0};
    for (int body = 0; body < BODIES; body++) positions[body] = random_vector();
    for (int time = 0; time < STEPS; time++) {
        for (int body = 0; body < BODIES; body++) {
            for (int other = body + 1; other < BODIES; other++) {
                Vector apart = difference(positions[other], positions[body]);
                double square = dot(apart, apart) + SOFTENING, pull = TICK / (square * sqrt(square));
                velocities[body] = step(velocities[body], apart, pull);
                velocities[other] = step(velocities[other], apart, -pull);
            }
            positions[body] = step(positions[body], velocities[body], TICK);
        }
    }
    for (int body = 0; body < BODIES; body++) record(dot(positions[body], velocities[body]));
}

enum { SAMPLES = 4096 };
typedef struct { double real, imaginary; } Complex;

// Radix-2 decimation in frequency, scaled to keep the energy. The output is in bit-reversed order.
static void transform(Complex *signal, const Complex *roots) {
    for (int half = SAMPLES / 2, stride = 1; half > 0; half /= 2, stride *= 2) {
        for (Complex *low = signal; low < signal + SAMPLES; low += 2 * half) {
            for (int index = 0; index < half; index++) {
                Complex first = low[index], second = low[index + half], root = roots[index * stride];
                double real = (first.real - second.real) * M_SQRT1_2;
                double imaginary = (first.imaginary - second.imaginary) * M_SQRT1_2;
                low[index].real = (first.real + second.real) * M_SQRT1_2;
                low[index].imaginary = (first.imaginary + second.imaginary) * M_SQRT1_2;
                low[index + half].real = real * root.real - imaginary * root.imaginary;
                low[index + half].imaginary = real * root.imaginary + imaginary * root.real;
            }
        }
    }
}

__attribute__((noinline)) static void fourier(void) {
    enum { TRANSFORMS = 400 };
    static Complex signal[SAMPLES], roots[SAMPLES / 2];
    for (int index = 0; index < SAMPLES / 2; index++) {
        double angle = -2 * M_PI * index / SAMPLES;
        roots[index] = (Complex){cos(angle), sin(angle)};
    }
    for (int index = 0; index < SAMPLES; index++) signal[index] = (Complex){uniform(), 0};
    for (int round = 0; round < TRANSFORMS; round++) transform(signal, roots);
    for (int index = 0; index < SAMPLES; index++) record(signal[index].real + signal[index].imaginary);
}

enum { SPHERES = 24, BOUNCES = 4 };
static Vector centers[SPHERES];

// The nearest sphere along a ray, if any, and the distance to it.
static const Vector *intersect(Vector origin, Vector direction, double *distance) {
    const double RADIUS = 0.3, SURFACE = 1e-6;
    const Vector *nearest = NULL;
    *distance = INFINITY;
    for (const Vector *center = centers; center < centers + SPHERES; center++) {
        Vector apart = difference(*center, origin);
        double along = dot(apart, direction), depth = RADIUS * RADIUS + along * along - dot(apart, apart);
        if (depth < 0) continue;
        double entry = along - sqrt(depth);
        if (entry > SURFACE && entry < *distance) *distance = entry, nearest = center;
    }
    return nearest;
}

static double shade(Vector origin, Vector direction, int bounces) {
    const Vector LIGHT = {0, 0.6, -0.8};
    const double REFLECTANCE = 0.5;
    double distance;
    const Vector *center = intersect(origin, direction, &distance);
    if (!center || bounces == 0) return fabs(direction.y);
    Vector point = step(origin, direction, distance), normal = unit(difference(point, *center));
    double facing = dot(normal, LIGHT), lit = facing > 0 && !intersect(point, LIGHT, &distance) ? facing : 0;
    return lit + REFLECTANCE * shade(point, step(direction, normal, -2 * dot(direction, normal)), bounces - 1);
}

// Mirrored spheres with shadows.
__attribute__((noinline)) static void trace_rays(void) {
    enum { SIDE = 360 };
    const Vector EYE = {0, 0, -3};
    for (int sphere = 0; sphere < SPHERES; sphere++) centers[sphere] = random_vector();
    for (int row = -SIDE / 2; row < SIDE / 2; row++) {
        double brightness = 0;
        for (int column = -SIDE / 2; column < SIDE / 2; column++) {
            brightness += shade(EYE, unit((Vector){column, row, SIDE}), BOUNCES);
        }
        record(brightness);
    }
}

// Heat spreading through a plate: a five-point stencil in single precision.
__attribute__((noinline)) static void diffuse(void) {
    enum { SIDE = 128, STEPS = 1000 };
    const float RATE = 0.2f;
    static float plates[2][SIDE][SIDE];
    for (int row = 1; row < SIDE - 1; row++) {
        for (int column = 1; column < SIDE - 1; column++) plates[0][row][column] = 1 + uniform();
    }
    for (int time = 0; time < STEPS; time++) {
        float (*old)[SIDE] = plates[time % 2], (*new)[SIDE] = plates[1 - time % 2];
        for (int row = 1; row < SIDE - 1; row++) {
            for (int column = 1; column < SIDE - 1; column++) {
                float around = old[row - 1][column] + old[row + 1][column] + old[row][column - 1] + old[row][column + 1];
                new[row][column] = old[row][column] + RATE * (around - 4 * old[row][column]);
            }
        }
    }
    for (int row = 0; row < SIDE; row++) record(plates[0][row][row]);
}

// A call option priced by Monte Carlo: the C library's logarithm, cosine and exponential.
__attribute__((noinline)) static void price_option(void) {
    enum { PATHS = 500000 };
    const double DRIFT = 0.03, VOLATILITY = 0.2, STRIKE = 1.05;
    double payoff = 0;
    for (int path = 0; path < PATHS; path++) {
        double radius = sqrt(fabs(2 * log(fabs(uniform())))), normal = radius * cos(M_PI * uniform());
        double price = exp(DRIFT + VOLATILITY * normal);
        if (price > STRIKE) payoff += price - STRIKE;
    }
    record(payoff / PATHS);
}

int run(int repeats) {
    checksum = EMPTY_CHECKSUM, seed = 1;
    while (repeats-- > 0) {
        orbit();
        fourier();
        trace_rays();
        diffuse();
        price_option();
    }
    return checksum;
}
