"""Each library exports what its version script lists, and that is what its headers declare."""

import os
import re
import subprocess
import unittest
from fnmatch import fnmatchcase
from pathlib import Path

from install_case import MPI, ROOT

VERSION = os.environ["TEST_VERSION"]
LISTS = {
    Path(library): Path(script)
    for library, script in (pair.split("=") for pair in os.environ["TEST_LIBRARIES"].split("|"))
}
# For each library: where its functions are declared, and how their names begin.
INTERFACES = {
    "weir": ("include/weir", "weir_"),
    "mp": ("compat/mp/include", "mp_"),
    "mpcomm": ("compat/mp/include", "comm_"),
    "gdsync": ("compat/mp/include", "gds_"),
}


def output(*command):
    return subprocess.check_output(command, text=True)


def without_comments(path):
    return re.sub(r"/\*.*?\*/", "", path.read_text(), flags=re.DOTALL)


def exported(library):
    """From names to their versions."""
    lines = map(str.split, output("nm", "--dynamic", "--defined-only", library).splitlines())
    parts = (name.partition("@@") for _, kind, name in lines if kind != "A")
    return {name: version for name, _, version in parts}


def listed(library):
    parts = re.findall(r"global:(.*?)(?:local:|})", without_comments(LISTS[library]), re.DOTALL)
    return set(re.findall(r"[\w*]+", " ".join(parts)))


def declared(folder, prefix):
    text = "".join(map(without_comments, (ROOT / folder).rglob("*.h")))
    prototype = rf"^(?!static|typedef|WEIR_SHARED_CODE)\w[\w *]*\b({prefix}\w+)\([^{{;]*\);"
    return set(re.findall(prototype, text, re.MULTILINE))


def library_named(name):
    (library,) = (path for path in LISTS if path.name == f"lib{name}-{MPI}.so.{VERSION}")
    return library


class Exports(unittest.TestCase):
    def test_every_library_is_known_here_and_has_a_versioned_soname(self):
        names = [*INTERFACES, "weir-mpi"]
        self.assertEqual(len(LISTS), len(names))
        for name in names:
            headers = output("objdump", "-p", library_named(name))
            self.assertRegex(headers, rf"SONAME +lib{name}-{MPI}\.so\.0\n")

    def test_exports_are_the_list_and_the_headers(self):
        for name, (folder, prefix) in INTERFACES.items():
            with self.subTest(name):
                library = library_named(name)
                entries = listed(library)
                patterns = {entry for entry in entries if "*" in entry}
                exports = exported(library)
                unmatched = {n for n in exports if not any(fnmatchcase(n, p) for p in patterns)}
                self.assertEqual(unmatched, entries - patterns, f"see {LISTS[library]}")
                public = {n for n, version in exports.items() if "PRIVATE" not in version}
                public = {n for n in public if not re.match("P?MPI_|mp_private_", n)}
                self.assertEqual(public, declared(folder, prefix), f"see {LISTS[library]}")
                self.assertLessEqual(public, entries)

    def test_private_calls_are_tied_to_the_version(self):
        versions = set(exported(library_named("weir")).values())
        self.assertEqual({v for v in versions if "PRIVATE" in v}, {f"WEIR_PRIVATE_{VERSION}"})

    def test_the_layer_exports_both_names_of_calls_that_the_mpi_has(self):
        names = set(exported(library_named("weir-mpi")))
        names = {n for n in names if not n.endswith(("Query_cuda_support", "GPU_query_support"))}
        names = {n for n in names if not n.islower() and not n.isupper()}  # those are Fortran's
        plain = {name for name in names if not name.startswith("P")}
        self.assertEqual(names - plain, {f"P{n}" for n in plain}, "see compat/mpi/link/wrapped.h")
        self.assertLessEqual(plain, set(exported(os.environ["TEST_MPI_LIBRARY"])))


if __name__ == "__main__":
    unittest.main()
