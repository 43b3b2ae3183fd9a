//! A shared library with the Linux host in it, for a test to open and close.

use ripcord_core::runtime::Host;
use ripcord_host_linux::LinuxHost;

/// Installs the host's signal handlers.
#[unsafe(no_mangle)]
pub extern "C" fn catch_faults() {
    LinuxHost::new().and_then(|host| host.catch_faults()).expect("the host can catch faults");
}
