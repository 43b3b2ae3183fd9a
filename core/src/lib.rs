//! Ripcord, a speculative JIT compiler.

#![no_std]
