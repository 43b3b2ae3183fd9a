"""pyperformance's benchmarks: the set of each, and how to get at its result.

Most of the scripts drop their results. Those with neither `keeps` nor `probe` below return theirs,
check themselves, or compute nothing.
"""

import sys
from functools import partial
from importlib.machinery import PathFinder
from pathlib import Path


class Benchmark:
    """One of a script's functions.

    `loops` is for functions that take a count and would otherwise do little but their set-up.
    The rest is Python in the script's globals:

    - `prelude` runs before the first call.
    - `keeps` names a function that the workload calls a few times only. The list `kept` holds what
      it returned during the latest call.
    - `probe` runs once the timing is over, and ends in the value to compare between
      engines. It reads `kept`, or calls the workload's hot functions again. `function` and
      `arguments` are what the script gave to pyperf.
    """

    def __init__(
        self,
        set_name: str,
        script: str,
        options: str = "",
        *,
        loops: int = 1,
        prelude: str = "",
        keeps: str = "",
        probe: str = "kept",
    ) -> None:
        self.set_name = set_name
        self.script = script
        self.options = options.split()
        self.loops = loops
        self.prelude = prelude
        self.keeps = keeps
        self.probe = probe

    @property
    def folder(self) -> Path:
        package = PathFinder.find_spec("pyperformance")
        if package is None or package.origin is None:
            sys.exit("pyperformance is not installed")
        return Path(package.origin).parent / "data-files/benchmarks" / f"bm_{self.script}"

    @property
    def packages(self) -> Path:
        """Where its requirements go. Each script has its own folder, as their pins differ."""
        return Path(sys.prefix) / "benchmark-packages" / self.script


named = partial(Benchmark, "named")
application = partial(Benchmark, "applications")
other = partial(Benchmark, "others")

# The keys are the names that the scripts give to pyperf.
NAMED = {
    "richards": named("richards"),
    "deltablue": named("deltablue"),
    "raytrace": named("raytrace", keeps="Canvas", probe="kept[0].bytes"),
    "chaos": named(
        "chaos",
        probe="write_ppm = lambda image, _: kept.append(image); "
        "function(*arguments[:3], 'image', arguments[4]); kept",
    ),
    "go": named("go"),
    "hexiom": named("hexiom"),
    "nbody": named("nbody", probe="report_energy()"),
    "spectral_norm": named("spectral_norm", probe="eval_AtA_times_u([1.0] * DEFAULT_N)"),
    "float": named("float"),
    "scimark_sor": named(
        "scimark",
        probe="G = Random(7).RandomMatrix(Array2D(30, 30)); SOR_execute(1.25, G, 10, Array2D); "
        "G.data",
    ),
    "scimark_fft": named("scimark", keeps="copy_vector"),
    "scimark_monte_carlo": named("scimark", keeps="MonteCarlo"),
    "scimark_lu": named("scimark", keeps="ArrayList", probe="[matrix.data for matrix in kept]"),
    "fannkuch": named("fannkuch"),
    "pyflate": named("pyflate"),
    "meteor_contest": named("meteor_contest"),
    "comprehensions": named(
        "comprehensions", loops=2000, probe="WidgetTray(1, make_some_widgets()).sorted_widgets"
    ),
    "deepcopy": named(
        "deepcopy",
        loops=50,
        probe="copy.deepcopy([{'list': [1], 't': (1, 2), 'd': {'a': True}}, A('red', [1], True)])",
    ),
    "nqueens": named("nqueens", probe="list(n_queens(6))"),
    "generators": named("generators", probe="list(tree(range(1000)))"),
    "coroutines": named("coroutines", probe="import asyncio; asyncio.run(fibonacci(20))"),
}

SQLGLOT_PROBES = {
    "normalize": "normalize.normalize(parse_one('(A AND B) OR (C AND D) OR (E AND F)')).sql()",
    "optimize": "optimize(parse_one(SQL), TPCH_SCHEMA).sql()",
    "parse": "parse_one(SQL)",
    "transpile": "transpile(SQL, write='spark')",
}
SYMPY_FUNCTIONS = {"expand": "expand", "integrate": "integrate", "str": "str", "sum": "summation"}

APPLICATIONS = {
    "2to3": application("2to3"),
    "chameleon": application("chameleon"),
    "crypto_pyaes": application("crypto_pyaes"),
    "django_template": application("django_template"),
    "docutils": application("docutils", keeps="core.publish_string"),
    "dulwich_log": application(
        "dulwich_log", probe="[entry.commit.as_raw_string() for entry in repo.get_walker(head)]"
    ),
    # Its client must reach its own server directly, whatever proxy the user has.
    "fastapi_http": application("fastapi", prelude="import os; os.environ['no_proxy'] = '*'"),
    "html5lib": application(
        "html5lib",
        keeps="html5lib.parse",
        probe="[(node.tag, node.attrib, node.text, node.tail) for node in kept[0].iter()]",
    ),
    "mako": application("mako"),
    "connected_components": application(
        "networkx", "connected_components", keeps="networkx.number_connected_components"
    ),
    "k_core": application("networkx", "k_core", keeps="networkx.k_core", probe="kept[0].edges"),
    "shortest_path": application(
        "networkx", "shortest_path", keeps="networkx.shortest_path_length"
    ),
    "sphinx": application(
        "sphinx",
        prelude="import sphinx.cmd.build",
        keeps="sphinx.cmd.build.Sphinx",
        probe="env = kept[0].env; env.domaindata['py'], list(map(str, env.tocs.values()))",
    ),
    "sqlalchemy_declarative": application(
        "sqlalchemy_declarative",
        probe="[(row.id, row.post_code, row.person.name) for row in session.query(Address)]",
    ),
    "sqlalchemy_imperative": application(
        "sqlalchemy_imperative",
        probe="[table.select().execute().fetchall() for table in (Person, Address)]",
    ),
    **{
        f"sqlglot_v2_{task}": application("sqlglot_v2", task, probe=probe)
        for task, probe in SQLGLOT_PROBES.items()
    },
    **{
        f"sympy_{task}": application("sympy", keeps=function)
        for task, function in SYMPY_FUNCTIONS.items()
    },
    "tomli_loads": application("tomli_loads", keeps="tomli.loads"),
    "tornado_http": application("tornado_http"),
    "xdsl_constant_fold": application(
        "xdsl",
        probe="module = get_constant_folding_module(*arguments); "
        "TestConstantFoldingPass().apply(Context(), module); str(module)",
    ),
    "yaml": application("yaml", probe="[yaml.load(text, Loader=yaml.Loader) for text in objs]"),
}

ASYNC_TREES = [
    *("none", "io", "memoization", "cpu_io_mixed"),
    *("eager", "eager_io", "eager_memoization", "eager_cpu_io_mixed"),
]
BASE64_PREFIXES = {
    "ascii85": "a85",
    "base16": "b16",
    "base32": "b32",
    "base64": "b64",
    "base85": "b85",
    "urlsafe_base64": "urlsafe_b64",
}
PICKLE_PROBE = "data = pickle.dumps((DICT, TUPLE, DICT_GROUP, LIST)); data, pickle.loads(data)"

OTHERS = {
    "async_generators": other(
        "async_generators",
        probe="import asyncio\n"
        "async def items(): return [item async for item in tree(range(1000))]\n"
        "asyncio.run(items())",
    ),
    **{
        f"async_tree_{tree}{ending}": other(
            "async_tree", f"{tree} {option}", probe="sorted(async_tree.cache), random.random()"
        )
        for tree in ASYNC_TREES
        for ending, option in (("", ""), ("_tg", "--task-groups"))
    },
    "asyncio_tcp": other("asyncio_tcp"),
    "asyncio_tcp_ssl": other("asyncio_tcp", "--ssl"),
    # Left alone, it would listen on every interface. It returns a time, which is no result.
    "asyncio_websockets": other(
        "asyncio_websockets",
        prelude="serve = websockets.server.serve; pyperf.perf_counter = float; "
        "websockets.server.serve = lambda handler, _, port: serve(handler, 'localhost', port)",
    ),
    **{
        f"{code}_{size}": other(
            "base64",
            probe=f"text = base64.{prefix}encode(DATA_9K); text, base64.{prefix}decode(text)",
        )
        for code, prefix in BASE64_PREFIXES.items()
        for size in ("small", "large")
        if (code, size) != ("urlsafe_base64", "large")
    },
    "bench_thread_pool": other("concurrent_imap", probe="list(ThreadPool(2).imap(f, range(99)))"),
    "bpe_tokeniser": other(
        "bpe_tokeniser", keeps="SimpleBytePairEncoding.train", probe="kept[0].mergeable_ranks"
    ),
    "coverage": other("coverage", probe="fibonacci(20)"),
    "create_gc_cycles": other("gc_collect"),
    "deepcopy_memo": other("deepcopy", loops=500, probe="copy.deepcopy({'a': ([[1] * 9] * 9,)})"),
    "deepcopy_reduce": other("deepcopy", loops=5000, probe="copy.deepcopy(A('red', [1], True))"),
    "gc_traversal": other("gc_traversal", loops=20),
    "json_dumps": other("json_dumps", probe="[json.dumps(value) for value, _ in arguments[0]]"),
    "json_loads": other("json_loads", probe="[json.loads(text) for text in objs]"),
    "logging_format": other("logging", loops=200, probe="stream.getvalue()"),
    "logging_silent": other("logging", loops=20_000),
    "logging_simple": other("logging", loops=200, probe="stream.getvalue()"),
    **{
        name: other("argparse", name, keeps="argparse.ArgumentParser.parse_args")
        for name in ("many_optionals", "subparsers")
    },
    "decimal_factorial": other("decimal_factorial", probe="factorial(decimal.Decimal(10000), 0)"),
    "decimal_pi": other("decimal_pi", probe="pi_decimal()"),
    "quadtree_nbody": other("barnes_hut", keeps="calculate_system_energy"),
    "mdp": other("mdp"),
    "pathlib": other(
        "pathlib", probe="sorted(path.name for path in pathlib.Path(tmp_path).glob('*.py'))"
    ),
    **{
        name: other("pickle", name, loops=50, probe=PICKLE_PROBE)
        for name in ("pickle", "pickle_dict", "pickle_list", "unpickle", "unpickle_list")
    },
    "pickle_pure_python": other("pickle", "--pure-python pickle", probe=PICKLE_PROBE),
    "unpickle_pure_python": other("pickle", "--pure-python unpickle", loops=5, probe=PICKLE_PROBE),
    "pidigits": other("pidigits"),
    "pprint_pformat": other("pprint"),
    "pprint_safe_repr": other("pprint"),
    "regex_compile": other(
        "regex_compile",
        probe="[re._compiler._code(re._parser.parse(text, flags), flags) "
        "for text, flags in regexes if isinstance(text, str)]",
    ),
    "regex_dna": other("regex_dna"),
    "regex_effbot": other(
        "regex_effbot", probe="[re.search(*case) for case in bench_regex_effbot.data]"
    ),
    "regex_v8": other("regex_v8", probe="[regex.search(strings[0]) for regex in regexs]"),
    "richards_super": other("richards_super"),
    "scimark_sparse_mat_mult": other(
        "scimark",
        loops=20,
        probe="x, y = Random(7).RandomVector(100), array('d', [0]) * 10; "
        "rows, columns = array('i', range(0, 101, 10)), array('i', reversed(range(100))); "
        "SparseCompRow_matmult(10, y, x, rows, columns, x, 1); y",
    ),
    "sqlite_synth": other("sqlite_synth", loops=20_000),
    # It erases what it prints, so the probe has it print to a list.
    "telco": other(
        "telco",
        probe="print = lambda total, file: kept.append(total); function(1, *arguments); kept",
    ),
    "typing_runtime_protocols": other(
        "typing_runtime_protocols",
        loops=100,
        probe="[isinstance(kind(), protocol) for kind in (Empty, PropertyX, HasIntMethod) "
        "for protocol in (HasX, SupportsInt)]",
    ),
    "unpack_sequence": other("unpack_sequence", loops=2000),
    **{
        f"xml_etree_{task}": other("xml_etree")
        for task in ("generate", "iterparse", "parse", "process")
    },
}

BENCHMARKS = NAMED | APPLICATIONS | OTHERS

LEFT_OUT = {
    "bench_mp_pool": "Its work is done in other processes, which a fork server starts.",
    "dask": "It listens on every interface, and opens a socket towards a public address.",
    "genshi_text, genshi_xml": "Genshi 0.7.7 fails on Python 3.15's `ast` module.",
    "hg_startup": "pyperformance itself has it switched off.",
    "python_startup": "It is `startup` among the short commands.",
    "python_startup_no_site": "Without `site`, `RIPCORD=1` switches nothing on.",
}
