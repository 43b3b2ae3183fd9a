//! Programs on which a JIT can easily lose to its interpreter. The tests bound their counters, and
//! the benchmark times them.

fn repeat(count: usize, piece: impl Fn(usize) -> String) -> String {
    (0..count).map(piece).collect()
}

/// Compares long strings that were built in different ways: unequal ones, equal ones and new ones.
pub(crate) fn long_strings(pieces: usize, rounds: usize) -> String {
    format!(
        r#"var a = "a"; var b = "b"; var c = ""; var d = "axx"; var same = 0;
        for (var i = 0; i < {pieces}; i = i + 1) {{ a = a + "xx"; b = b + "xx"; c = "xx" + c; }}
        for (var i = 1; i < {pieces}; i = i + 1) d = d + "x" + "x";
        c = "a" + c;
        for (var i = 0; i < {rounds}; i = i + 1) {{
          if (a == b or a + "p" == c + "q") same = same - 1;
          if (a == c and a == d and c + "p" == d + "p") same = same + 1;
        }}
        print same;"#
    )
}

/// Walks a list in which each node has a class of its own.
pub(crate) fn class_for_each_node(nodes: usize, rounds: usize) -> String {
    format!(
        "fun push(rest) {{
          class Node {{ init() {{ this.one = 1; }} next() {{ return rest; }} }}
          return Node();
        }}
        var list = nil; var sum = 0;
        for (var i = 0; i < {nodes}; i = i + 1) list = push(list);
        for (var i = 0; i < {rounds}; i = i + 1)
          for (var node = list; node != nil; node = node.next()) sum = sum + node.one;
        print sum;"
    )
}

/// Calls tiny methods of ten classes from each of many sites, which get hot long after the methods.
pub(crate) fn megamorphic_sites(sites: usize, rounds: usize) -> String {
    let classes = repeat(10, |n| {
        format!(
            "class C{n} {{ add(x) {{ return x + {n}; }} }} node = C{n}(); node.next = list; list = node;"
        )
    });
    let calls = "sum = node.add(sum);".repeat(sites);
    format!(
        "var list; var node; {classes} fun visit(node) {{ var sum = 0; {calls} return sum; }} var sum = 0;
        for (var i = 0; i < {rounds}; i = i + 1)
          for (node = list; node != nil; node = node.next) sum = sum + visit(node);
        print sum;"
    )
}

/// Compiles a loop and its callee, then runs that loop with `room` calls left before an overflow.
pub(crate) fn near_the_depth_limit(room: usize, rounds: usize) -> String {
    let (too_long_to_inline, depth) = ("x = x + 1;".repeat(100), 16_382 - room);
    format!(
        "fun leaf(x) {{ if (x < 0) {{ {too_long_to_inline} }} return x + 1; }}
        fun down(depth, rounds) {{
          if (depth > 0) return down(depth - 1, rounds);
          var sum = 0;
          for (var i = 0; i < rounds; i = i + 1) sum = leaf(sum);
          return sum;
        }}
        for (var i = 0; i < 5000; i = i + 1) down(1, 10);
        print down({depth}, {rounds});"
    )
}

/// A large function, mostly cold, reaches code that has never run in each of forty phases.
pub(crate) fn compiled_again(statements: usize, rounds: usize) -> String {
    let cold = "n = n * n + 1;".repeat(statements);
    let cases = repeat(40, |n| format!("if (n == {n}) return box.one;"));
    format!(
        "class Box {{}} var box = Box(); box.one = 1; var sum = 0;
        fun large(n) {{ if (n < 0) {{ {cold} }} {cases} }}
        for (var n = 0; n < 40; n = n + 1) for (var i = 0; i < {rounds}; i = i + 1) sum = sum + large(n);
        print sum;"
    )
}

/// Loops that get hot one after another surround a cold branch, whose frame is too large to compile.
pub(crate) fn nest_that_fails(loops: usize, rounds: usize) -> String {
    const LOCALS: usize = 9000;
    let header = format!(
        "for (var i = 0; i <= {rounds}; i = i + 1) if (i < {rounds}) sum = sum + 1; else {{"
    );
    let (open, close) = (header.repeat(loops), "}".repeat(loops));
    let locals = repeat(LOCALS, |n| format!("var v{n} = sum * {n};"));
    let uses = repeat(LOCALS, |n| format!("sum = sum - v{n};"));
    format!("{{ var sum = 0; {open} if (sum < 0) {{ {locals} {uses} }} {close} print sum; }}")
}
