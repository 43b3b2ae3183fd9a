//! Reading programs.

use ripcord_host_test::counted::{Program, Settings};

use crate::run;

#[test]
fn a_mistake_is_reported_with_its_line() {
    for (text, expected) in [
        ("", "1: there is no function `main`"),
        ("int 1", "1: expected `function`, `generator` or `class`"),
        ("function main()\n\n fly", "3: unknown instruction \"fly\", or it lacks its operand"),
        ("function main()\n int 9999999999", "2: expected a 32-bit integer, found \"9999999999\""),
        ("function main()\n pop", "2: the stack has too few operands"),
        ("function main()\n jump away", "2: there is no label \"away\""),
        (
            "function main()\n a: nil; jump a",
            "2: one path gets here with 0 operands, and another with 1",
        ),
        (
            "function main()\n nil; try a\n pop\n a:",
            "3: it takes an operand from outside its `try`",
        ),
        ("function main()\n nil; yield", "2: only a generator can yield"),
        ("function main()\n new Thing", "2: no class \"Thing\" has been defined"),
        ("function main()\n tuple 65", "2: 65 values are more than the limit of 64"),
        ("function f(a=1, b)", "1: \"b\" follows a parameter with a default, and has none"),
        ("function f()\nfunction f()", "2: \"f\" is defined twice"),
        ("function main()\n a:\n cells c", "3: cells must be declared before any label or jump"),
    ] {
        assert_eq!(Program::assemble(text).unwrap_err().to_string(), expected);
    }
}

#[test]
fn a_file_from_another_system_reads_like_a_clean_one() {
    let text = "\u{feff}# a comment\r\nfunction main()\r\n\tint\t4; print # another\r\n\tnil;print";
    assert_eq!(run(text, Settings::interpreted()).output, ["4", "nil"]);
}
