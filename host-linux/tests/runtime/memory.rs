//! Executable memory: its permissions, its limits, and hosts that refuse it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;

use ripcord_core::CpuFeatures;
use ripcord_core::ir::{AliasClass, Builder, Check, Opcode, Reason, Site, Type, Value};
use ripcord_core::runtime::{Access, Host, Refusal, Runtime, RuntimeError};
use ripcord_host_linux::LinuxHost;

use crate::invalidation::{KEY, assume};
use crate::machine::{EXITED, Machine};

const PAGE: usize = 4096;
const REFUSED: RuntimeError = RuntimeError::Host(Refusal::OutOfMemory);

thread_local! {
    /// What this thread has allocated, less what it has freed.
    pub(crate) static LIVE_BYTES: Cell<isize> = const { Cell::new(0) };
    /// How many more requests this thread's `Strict` hosts grant.
    pub(crate) static GRANTS: Cell<usize> = const { Cell::new(usize::MAX) };
    /// How often they have fenced the threads, if they can.
    static FENCES: Cell<Option<usize>> = const { Cell::new(None) };
    static WRITTEN_RUNS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it only forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.set(LIVE_BYTES.get() + layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.set(LIVE_BYTES.get() - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// A host with a baseline processor and a budget.
pub(crate) struct Strict(pub(crate) LinuxHost);

impl Strict {
    pub(crate) fn machine() -> Machine {
        Machine::with_host(Strict(LinuxHost::new().unwrap()))
    }

    fn grant() -> Result<(), Refusal> {
        GRANTS.set(GRANTS.get().checked_sub(1).ok_or(Refusal::OutOfMemory)?);
        Ok(())
    }
}

// SAFETY: it forwards to a sound host, or refuses before anything changes.
unsafe impl Host for Strict {
    fn reservation(&self) -> NonNull<[u8]> {
        self.0.reservation()
    }

    fn page_bytes(&self) -> usize {
        self.0.page_bytes()
    }

    fn features(&self) -> CpuFeatures {
        CpuFeatures::empty()
    }

    unsafe fn commit(&self, pages: Range<usize>, access: Access) -> Result<(), Refusal> {
        Self::grant()?;
        // SAFETY: the caller's promise.
        unsafe { self.0.commit(pages, access) }
    }

    unsafe fn write_code(&self, runs: &[(usize, &[u8])]) -> Result<(), Refusal> {
        Self::grant()?;
        WRITTEN_RUNS.set(WRITTEN_RUNS.get() + runs.len());
        // SAFETY: the caller's promise.
        unsafe { self.0.write_code(runs) }
    }

    fn can_fence_threads(&self) -> bool {
        FENCES.get().is_some()
    }

    fn fence_threads(&self) -> Result<(), Refusal> {
        Self::grant()?;
        FENCES.set(Some(FENCES.get().expect("it has said that it can") + 1));
        self.0.fence_threads()
    }
}

/// The permissions at an address. No mapping at all may be both writable and executable.
fn permissions(address: u64) -> String {
    let mut found = String::new();
    for line in std::fs::read_to_string("/proc/self/maps").unwrap().lines() {
        let fields: Vec<_> = line.split(' ').collect();
        let ((start, end), permissions) = (fields[0].split_once('-').unwrap(), fields[1]);
        let [start, end] = [start, end].map(|hex| u64::from_str_radix(hex, 16).unwrap());
        assert!(!permissions.contains("wx"), "{line}");
        if (start..end).contains(&address) {
            found = permissions.into();
        }
    }
    found
}

#[test]
fn no_mapping_is_ever_writable_and_executable() {
    let mut machine = Strict::machine();
    let code = machine.unary(|b, x| assume(b, KEY, 0, x));
    let entry = machine.runtime.create_entry(Some(code)).unwrap();
    let runtime = &mut machine.runtime;
    let addresses = [runtime.address(code).unwrap(), runtime.entry_cell(entry).unwrap()];
    assert_eq!(addresses.map(permissions), ["r-xp", "rw-p"]);
    runtime.invalidate(KEY).unwrap();
    assert_eq!(addresses.map(permissions), ["r-xp", "rw-p"]);
}

#[test]
fn a_refusal_at_any_step_of_an_install_leaks_nothing_and_can_be_retried() {
    // The steps: committing code, data and the bitmap, and then writing.
    for grants in 0..4 {
        let mut machine = Strict::machine();
        let code = machine.compile_unary(|b, x| {
            let object = b.object(Type::Traced, 0x1000);
            assume(b, KEY, 0, object);
            x
        });
        let (ticket, before) = (machine.runtime.ticket(), LIVE_BYTES.get());
        GRANTS.set(grants);
        assert_eq!(machine.runtime.install_all([code.clone(), code.clone()], ticket), Err(REFUSED));
        assert_eq!(LIVE_BYTES.get(), before);
        assert_eq!(machine.runtime.statistics().functions, 0);
        machine.runtime.visit_roots([], |root| panic!("{root:#x} is still held"));
        GRANTS.set(usize::MAX);
        let code = machine.install(code);
        assert_eq!(machine.run(code, &[6]), 6);
        assert_eq!(machine.runtime.invalidate(KEY), Ok(vec![code]));
    }
}

#[test]
fn a_refused_entry_or_invalidation_changes_nothing_and_can_be_retried() {
    let mut machine = Strict::machine();
    let code = machine.unary(|b, x| assume(b, KEY, 0, x));
    GRANTS.set(0);
    assert_eq!(machine.runtime.create_entry(Some(code)), Err(REFUSED));
    assert_eq!(machine.runtime.invalidate(KEY), Err(REFUSED));
    assert_eq!((machine.run(code, &[6]), machine.runtime.is_valid(code)), (6, true));
    GRANTS.set(usize::MAX);
    assert!(machine.runtime.create_entry(Some(code)).is_ok());
    assert_eq!(machine.runtime.invalidate(KEY), Ok(vec![code]));
    assert_eq!(machine.run(code, &[6]), EXITED);
}

#[test]
fn dropping_the_runtime_and_its_thread_frees_everything() {
    let before = LIVE_BYTES.get();
    let mut machine = Machine::new();
    let codes = [(); 100].map(|()| machine.zero_or_exit());
    machine.runtime = Runtime::new(LinuxHost::new().unwrap()).unwrap();
    assert_eq!(codes.map(|code| machine.run(code, &[1])), [EXITED; 100]);
    drop(machine);
    assert_eq!(LIVE_BYTES.get(), before);
}

#[test]
fn a_full_reservation_refuses_and_keeps_working() {
    let mut machine = Machine::with_host(LinuxHost::with_capacity(4 * PAGE).unwrap());
    let code = machine.compile_unary(|b, x| b.add(x, x));
    let (ticket, runtime) = (machine.runtime.ticket(), &mut machine.runtime);
    let ids: Vec<_> = std::iter::from_fn(|| runtime.install(code.clone(), ticket).ok()).collect();
    assert_eq!(runtime.install(code, ticket), Err(RuntimeError::Full));
    assert_eq!(std::iter::from_fn(|| runtime.create_entry(None).ok()).count(), PAGE / 8);
    assert_eq!(runtime.statistics().committed_bytes, 4 * PAGE);
    assert!(ids.len() > 100 && ids.into_iter().all(|code| machine.run(code, &[4]) == 8));
}

#[test]
fn an_unusable_reservation_is_refused() {
    for bytes in [3 * PAGE, 1 << 31] {
        let host = LinuxHost::with_capacity(bytes).unwrap();
        assert_eq!(Runtime::new(host).err(), Some(RuntimeError::Reservation));
    }
    for bytes in [1 << 60, usize::MAX] {
        assert_eq!(LinuxHost::with_capacity(bytes).err(), Some(Refusal::OutOfMemory));
    }
}

#[test]
fn code_for_a_better_processor_is_refused() {
    let mut machine = Strict::machine();
    machine.compiler.options.features = CpuFeatures::POPCNT;
    let code = machine.compile_unary(|b, x| b.unary(Opcode::CountOnes, x));
    let error = machine.runtime.install(code, machine.runtime.ticket()).unwrap_err();
    assert_eq!(error.to_string(), "the code needs extensions that the processor lacks: POPCNT");
}

#[test]
fn a_batch_takes_one_write_and_each_address_leads_to_its_function() {
    let mut machine = Strict::machine();
    let codes: Vec<_> = (0..60)
        .map(|number| number * number % 2000)
        .map(|count| machine.compile_unary(|b, x| (0..count).fold(x, |x, _| b.mul(x, x))))
        .collect();
    let runtime = &mut machine.runtime;
    // Two commits and one write.
    GRANTS.set(3);
    let ids = runtime.install_all(codes.clone(), runtime.ticket()).unwrap();
    assert_eq!(WRITTEN_RUNS.get(), 1);
    for (&id, code) in ids.iter().zip(&codes) {
        let (start, len) = (runtime.address(id).unwrap(), code.bytes().len() as u32);
        assert!((0..len).all(|at| runtime.find(start + u64::from(at)) == Some((id, at))));
        assert_eq!(
            [start - 1, start + u64::from(len)].map(|address| runtime.find(address)),
            [None; 2]
        );
    }
    assert_eq!([0, u64::MAX].map(|address| runtime.find(address)), [None; 2]);
    let code_bytes = codes.iter().map(|code| code.bytes().len()).sum();
    assert_eq!((runtime.statistics().functions, runtime.statistics().code_bytes), (60, code_bytes));
}

#[test]
fn a_host_that_cannot_catch_faults_takes_only_explicit_checks() {
    let mut machine = Strict::machine();
    let checks: [fn(&mut Builder<'_>, Value, Site); 3] = [
        |b, x, site| _ = b.load_unless_null(Type::I64, AliasClass::ANY, x, 0, site),
        |b, x, site| _ = b.checked_division(Opcode::UnsignedDiv, x, x, site),
        |b, _, site| _ = b.check_stack(site),
    ];
    for build in checks {
        let refusal = RuntimeError::CannotCatchFaults(Refusal::Unsupported);
        for (check, expected) in [(Check::Implicit, Some(refusal)), (Check::Explicit, None)] {
            let code = machine.compile_unary(|b, x| {
                build(b, x, Site::stateless(Reason::Raise).checked(check));
                x
            });
            assert_eq!(machine.runtime.install(code, machine.runtime.ticket()).err(), expected);
        }
    }
}

#[test]
fn freeing_needs_a_fence_only_after_a_thread_has_entered_and_waits_while_that_is_refused() {
    FENCES.set(Some(0));
    let mut machine = Strict::machine();
    let codes = [(); 4].map(|()| machine.zero_or_exit());
    let function = machine.unary_pointer(codes[3]);
    let free = |machine: &mut Machine, code| {
        machine.runtime.free(code).unwrap();
        (machine.runtime.code(code).is_err(), FENCES.replace(Some(0)).unwrap())
    };
    (0..100).for_each(|_| _ = machine.run(codes[0], &[0]));
    assert_eq!(free(&mut machine, codes[0]), (true, 1));
    assert_eq!(free(&mut machine, codes[1]), (true, 0));
    function(&mut machine, 0);
    GRANTS.set(0);
    assert_eq!(free(&mut machine, codes[2]), (false, 0));
    GRANTS.set(1);
    machine.runtime.reclaim([]);
    assert_eq!((machine.runtime.code(codes[2]).is_err(), FENCES.get()), (true, Some(1)));
}
