//! Builds the runnable programs: a driver from programs/, and a C library that Cargo fetches in a crate.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::cmd;

use crate::workspace::{Metadata, PACKAGE, Workspace};

const TOOLCHAIN: &str = "clang lld wasi-libc libclang-rt-dev-wasm32";
const FLAGS: &str = "--target=wasm32-wasi -O2 -nostartfiles \
    -Wl,--no-entry,--export=run,-z,stack-size=1048576";

pub(crate) struct Program {
    /// Repeats the workload for about 0.4 seconds.
    pub(crate) argument: i32,
    library: Option<Library>,
    /// A file that the driver gets as the string `SCRIPT`.
    script: Option<&'static str>,
}

struct Library {
    package: &'static str,
    version: &'static str,
    folder: &'static str,
    /// C files, without their extension.
    sources: &'static str,
    flags: &'static str,
}

pub(crate) const ZLIB: Program = Program {
    argument: 4,
    script: None,
    library: Some(Library {
        package: "libz-sys",
        version: "1.1.33",
        folder: "src/zlib",
        sources: "adler32 compress crc32 deflate inffast inflate inftrees trees uncompr zutil",
        flags: "",
    }),
};

pub(crate) const LUA: Program = Program {
    argument: 4,
    script: Some("lua.lua"),
    library: Some(Library {
        package: "lua-src",
        version: "551.1.1",
        folder: "lua-5.4.9",
        sources: "lapi lauxlib lbaselib lcode lctype ldebug ldo ldump lfunc lgc llex lmathlib lmem \
            lobject lopcodes lparser lstate lstring lstrlib ltable ltablib ltm lundump lvm lzio",
        flags: "-D_WASI_EMULATED_SIGNAL -D_WASI_EMULATED_PROCESS_CLOCKS",
    }),
};

pub(crate) const SQLITE: Program = Program {
    argument: 2,
    script: Some("sqlite.sql"),
    library: Some(Library {
        package: "libsqlite3-sys",
        version: "0.41.0",
        folder: "sqlite3",
        sources: "sqlite3",
        flags: "-DSQLITE_OS_OTHER -DSQLITE_THREADSAFE=0 -DSQLITE_OMIT_WAL -DSQLITE_TEMP_STORE=3",
    }),
};

pub(crate) const FLOATS: Program = Program { argument: 4, script: None, library: None };

impl Program {
    /// Builds NAME.wasm from NAME.c, unless it is up to date.
    pub(crate) fn build(&self, workspace: &Workspace, name: &str) -> Result<PathBuf> {
        let shell = &workspace.shell;
        let _inside = shell.push_dir(Path::new(PACKAGE).join("programs"));
        let driver = PathBuf::from(format!("{name}.c"));
        let script = self.script.map(|file| shell.read_file(file)).transpose()?;
        let module = workspace.folder.join(format!("{name}.wasm"));
        let stamp = module.with_extension("stamp");

        let mut recipe = DefaultHasher::new();
        let library = self
            .library
            .as_ref()
            .map(|source| (source.version, source.folder, source.sources, source.flags));
        (FLAGS, library, &script).hash(&mut recipe);
        for file in shell.read_dir("include")?.iter().chain([&driver]) {
            shell.read_file(file)?.hash(&mut recipe);
        }
        let recipe = recipe.finish().to_string();
        if module.exists() && shell.read_file(&stamp).is_ok_and(|built| built == recipe) {
            return Ok(module);
        }

        workspace.require("clang", TOOLCHAIN)?;
        eprintln!("Building {name}.wasm");
        // Rust and C escape ASCII text alike.
        let script = script.map(|text| format!("-DSCRIPT={text:?}"));
        let flags = FLAGS.split_whitespace();
        let mut clang = cmd!(shell, "clang {flags...} -Iinclude {script...} {driver} -o {module}");
        if let Some(library) = &self.library {
            let folder = library.fetch(workspace)?;
            let sources = library.sources.split_whitespace();
            clang = clang.arg("-I").arg(&folder).args(library.flags.split_whitespace());
            clang = clang.args(sources.map(|source| folder.join(source).with_extension("c")));
        }
        clang.quiet().secret().run().with_context(|| {
            format!(
                "clang could not build {name}.wasm. It needs wasm-ld, wasi-libc and its own runtime \
                 library for wasm32. On Debian: apt install {TOOLCHAIN}"
            )
        })?;
        shell.write_file(stamp, recipe)?;
        Ok(module)
    }
}

impl Library {
    /// Has Cargo download the crate for a package that is never built, and returns its C folder.
    fn fetch(&self, workspace: &Workspace) -> Result<PathBuf> {
        let Self { package, version, folder, .. } = self;
        let manifest = workspace.folder.join("sources/Cargo.toml");
        let text = format!(
            "workspace = {{}}\n\
             package = {{ name = 'sources', edition = '2024' }}\n\
             lib.path = 'unused.rs'\n\
             dependencies.{package} = {{ version = '={version}', default-features = false }}\n"
        );
        workspace.shell.write_file(&manifest, text)?;
        let packages = Metadata::read(&workspace.shell, &manifest, &[])?.packages;
        let found = packages.iter().find(|known| known.name == *package);
        let found = found.with_context(|| format!("Cargo did not fetch {package}"))?;
        Ok(found.manifest_path.with_file_name(folder))
    }
}
