//! Compiles and runs `layout.c`, which prints what the interpreter's own headers say of its private structures.

#[cfg(not(feature = "python"))]
fn main() {}

#[cfg(feature = "python")]
fn main() {
    use std::path::PathBuf;
    use std::process::Command;

    fn output_of(command: &mut Command) -> String {
        let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        assert!(
            output.status.success(),
            "{command:?}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).expect("it prints text")
    }

    println!("cargo::rerun-if-changed=layout.c");
    let python = pyo3_build_config::get().executable().expect("an interpreter to build for");
    let query = "import sysconfig; print(sysconfig.get_path('include'))";
    let headers = output_of(Command::new(python).args(["-I", "-c", query]));
    let directory = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets it"));
    let (mut compiler, printer) =
        (cc::Build::new().get_compiler().to_command(), directory.join("layout"));
    compiler.args(["-Wall", "-Wextra", "-Werror", "-isystem", headers.trim(), "layout.c", "-o"]);
    output_of(compiler.arg(&printer));
    std::fs::write(directory.join("layout.rs"), output_of(&mut Command::new(printer)))
        .expect("the build's directory can be written");
}
