/*
 * Ripcord, a speculative JIT compiler for language runtimes and kernels. docs/c.md is the guide to this API.
 * This file is generated, and fits only the library that it was installed with.
 *
 * Handles and ids. Each one is checked. One that is null, stale or of another JIT or builder gives RIPCORD_BAD_HANDLE.
 *
 * Errors. A function returns a status, or else its result, which is zero after an error. ripcord_error() has the details,
 * except from the functions that need no lock.
 *
 * Pointers. Any other pointer must be null or valid, and an array may be null if its count is zero. Ripcord copies what it
 * keeps. Fill in a struct from zeros, which are its defaults.
 *
 * Threads. Calls that concern one JIT must not run at the same time, so threads that share one need a lock. These need none:
 * ripcord_enter, ripcord_take_mark, ripcord_unwind, ripcord_get_frame, ripcord_get_word, ripcord_get_field, ripcord_walk_stack,
 * ripcord_depth, ripcord_stack_is_low, ripcord_set_stack, ripcord_set_pinned, ripcord_interrupt and ripcord_take_interrupt.
 */

#ifndef RIPCORD_H
#define RIPCORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The state of one thread or fiber that runs compiled code. */
typedef struct ripcord_thread ripcord_thread;
