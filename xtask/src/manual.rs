//! Reads the manual's samples, for the tasks that run them.

/// The text of each fenced block that has this label.
pub(crate) fn blocks<'a>(page: &'a str, label: &'a str) -> impl Iterator<Item = &'a str> {
    let blocks = page.split("```").skip(1).step_by(2);
    blocks.filter_map(move |block| block.strip_prefix(label)?.strip_prefix('\n'))
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use clap::error::ErrorKind;
    use xshell::{Shell, cmd};

    use crate::Task;

    /// The commands in this text that xtask would refuse.
    fn refused(text: &str) -> Vec<&str> {
        let commands = text.split("cargo xtask ").skip(1);
        let commands = commands.filter_map(|rest| rest.split(['`', '\n', '#']).next());
        let is_refused = |command: &&str| {
            let parsed =
                Task::try_parse_from(["xtask"].into_iter().chain(command.split_whitespace()));
            parsed.is_err_and(|error| error.kind() != ErrorKind::DisplayHelp)
        };
        commands.filter(is_refused).collect()
    }

    #[test]
    fn xtask_accepts_every_command_that_a_page_shows() -> anyhow::Result<()> {
        let shell = Shell::new()?;
        shell.change_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
        for page in cmd!(shell, "find . -name target -prune -o -name *.md -print").read()?.lines() {
            assert_eq!(refused(&shell.read_file(page)?), [""; 0], "in {page}");
        }
        Ok(())
    }

    #[test]
    fn a_wrong_command_is_noticed() {
        let page = "`cargo xtask tset`, or\n\n    cargo xtask lint --peers # all\n    cargo xtask lint --all";
        assert_eq!(refused(page), ["tset", "lint --all"]);
    }
}
