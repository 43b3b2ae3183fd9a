//! The map file from which `perf` learns the names of compiled functions.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use ripcord_core::Code;

/// perf skips a line whose name has fewer bytes.
const SHORTEST_NAME: usize = 3;

/// Each call opens the file anew, so that after a `fork` each process writes its own.
pub(crate) fn announce(address: u64, code: &Code) -> io::Result<()> {
    let path = format!("/tmp/perf-{}.map", std::process::id());
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    let mut file =
        File::options().append(true).create(true).mode(0o600).custom_flags(flags).open(path)?;
    // Anyone can leave a file of that name in the folder, and would then read the addresses.
    // SAFETY: the call has no requirements.
    if file.metadata()?.uid() != unsafe { libc::geteuid() } {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let (bytes, name) = (code.bytes().len(), code.printable_name().to_string());
    file.write_all(format!("{address:x} {bytes:x} {name:SHORTEST_NAME$}\n").as_bytes())
}
