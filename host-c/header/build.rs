//! Has cbindgen write the library's types and functions.

use std::env;
use std::path::Path;

fn main() -> anyhow::Result<()> {
    println!("cargo::rerun-if-changed=../src");
    let config = cbindgen::Config {
        language: cbindgen::Language::C,
        cpp_compat: true,
        no_includes: true,
        usize_is_size_t: true,
        line_length: 128,
        tab_width: 4,
        documentation_style: cbindgen::DocumentationStyle::C99,
        // Only the fields of a thread, which C does not see, lead to these.
        export: cbindgen::ExportConfig {
            exclude: ["Scope", "Stamp"].map(String::from).into(),
            ..Default::default()
        },
        ..Default::default()
    };
    let declarations =
        cbindgen::Builder::new().with_config(config).with_src("../src/lib.rs").generate()?;
    declarations.write_to_file(Path::new(&env::var("OUT_DIR")?).join("declarations.h"));
    Ok(())
}
