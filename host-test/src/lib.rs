//! Ripcord's checking host.
