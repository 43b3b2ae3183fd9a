//! What the host takes from its process, and what it does when the process has little to give.

use std::fs;

use ripcord_core::ir::Assumption;
use ripcord_core::runtime::CodeId;
use ripcord_host_linux::LinuxHost;

use crate::forks::in_child;
use crate::machine::{EXITED, Machine, state};
use crate::recursion::survive_overflows;
use crate::{assuming, catching, set_limit, without_descriptors};

fn mappings() -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}

pub(super) fn open_files() -> usize {
    // SAFETY: asking for a descriptor's flags touches no memory.
    (0..64).filter(|&file| unsafe { libc::fcntl(file, libc::F_GETFD) } >= 0).count()
}

/// Installs functions of about a page, one at a time. They rely on assumption 0, and take 1 to 1.
fn install_pages(machine: &mut Machine, count: usize) -> Vec<CodeId> {
    let code = machine.compile_unary(|b, x| {
        let here = state(b, 0, &[]);
        b.assume(Assumption(0), here);
        (0..1000).fold(x, |x, _| b.mul(x, x))
    });
    assert!(code.bytes().len() >= 4000);
    (0..count).map(|_| machine.install(code.clone())).collect()
}

pub(super) fn a_passing_lack_of_descriptors_leaves_no_trace() {
    let replaces_pages = |machine: &mut Machine| {
        let before = mappings();
        install_pages(machine, 50);
        mappings() > before + 40
    };
    let always_does = in_child(|| replaces_pages(&mut Machine::new()));
    let mut machine = without_descriptors(catching);
    survive_overflows(&mut machine);
    assert_eq!(replaces_pages(&mut machine), always_does);
}

pub(super) fn replacing_pages_takes_few_mappings() {
    let mut machine = Machine::with_host(LinuxHost::new().unwrap().replacing_pages());
    let (before, codes) = (mappings(), install_pages(&mut machine, 5000));
    for expected in [1, EXITED] {
        assert!(mappings() < before + 2500);
        assert!(codes.iter().all(|&code| machine.run(code, &[1]) == expected));
        machine.runtime.invalidate(Assumption(0)).unwrap();
    }
}

pub(super) fn a_dropped_host_leaves_no_mapping_or_descriptor() {
    let _first = catching();
    let before = (mappings(), open_files());
    for _ in 0..20 {
        let _both = (catching(), without_descriptors(catching));
        assert_eq!(open_files(), before.1);
    }
    assert_eq!((mappings(), open_files()), before);
}

pub(super) fn the_default_host_fits_under_a_limit_on_addresses() {
    set_limit(libc::RLIMIT_AS, 1_000_000 << 10);
    let _machine = catching();
    let mut heap = Vec::<u8>::new();
    heap.try_reserve(750 << 20).expect("the host leaves most addresses to the program");
    // There is no room for another as large.
    catching();
}

/// Registering waits for every processor once there is a second thread, so it must have been done before.
pub(super) fn no_install_has_to_register_for_membarrier() {
    const QUERY: libc::c_long = 0;
    const SYNC_CORE: libc::c_long = 1 << 5;
    // SAFETY: the call touches no memory.
    let membarrier =
        |command: libc::c_long| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) };
    let is_offered = membarrier(QUERY).max(0) & SYNC_CORE != 0;
    assuming(&mut Machine::new(), 1);
    assert_eq!(membarrier(SYNC_CORE) == 0, is_offered);
}
