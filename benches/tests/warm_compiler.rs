//! A compiler that has seen its inputs' sizes allocates its output and nothing else.

use ripcord_benches::{Meter, Ripcord, Workload};

#[global_allocator]
static ALLOCATOR: Meter = Meter;

fn counted<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let (result, usage) = Meter::measure(work);
    (result, usage.requests)
}

#[test]
fn building_and_compiling_allocate_only_what_a_copy_of_the_code_does() {
    let mut ripcord = Ripcord::new().unwrap();
    for workload in Workload::all() {
        let mut compile = |description| counted(|| ripcord.code_of(description).unwrap());
        let cold: usize = workload.functions.iter().map(|description| compile(description).1).sum();
        let mut warm = 0;
        for description in &workload.functions {
            let (code, allocations) = compile(description);
            assert_eq!(allocations, counted(|| code.clone()).1, "{workload}");
            warm += allocations;
        }
        assert!(warm > 0 && warm <= cold);
    }
}
