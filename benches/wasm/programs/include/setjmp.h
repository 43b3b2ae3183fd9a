// WebAssembly 2.0 cannot unwind. Lua only jumps to raise an error or to yield, so either one traps.
#pragma once

typedef int jmp_buf[1];
#define setjmp(buffer) 0
#define longjmp(buffer, value) __builtin_trap()
