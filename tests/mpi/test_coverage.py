"""No call of the MPI's header gets a GPU pointer, or one of the layer's handles, unawares."""

import os
import re
import subprocess
import unittest

HEADERS = "#include <mpi.h>\n#ifdef OPEN_MPI\n#include <mpi-ext.h>\n#endif\n"
HAZARD = re.compile(r"void\s*\*|MPIO?_Request|MPI_Message")
# The calls that need no wrapper, by the reason.
SAFE = {
    "the pointer is a value that the MPI only keeps or compares": r"""
        MPI_Attr_(get|put) MPI_Keyval_create MPI_(Comm|Type|Win)_([gs]et_attr|create_keyval)
        MPI_(Get_a|A)ddress MPI_Register_datarep MPIX_\w+_create(_errhandler)?_x
        MPIX_Async_(start|spawn)""",
    "the MPI gives the memory": r"""
        MPI_(Alloc|Free)_mem""",
    "the buffer holds settings, not data": r"""
        MPI_T_\w+ MPI_Abi_[gs]et_fortran_booleans MPIX_Info_set_hex""",
    "the layer's handles are real ones of the MPI's, so they convert": r"""
        MPI_(Request|Message)_(c2f|toint)""",
    "the request is always the MPI's own": r"""
        MPIX?_Grequest_\w+ MPIX_Comm_i(agree|shrink)""",
    "it takes only MPICH's stream communicators, which the layer leaves to the MPI": r"""
        MPIX_Stream_i?(send|recv) MPIX_\w+_enqueue""",
}


def declared_calls():
    """Pairs of a name and its parameters."""
    command = os.environ["TEST_MPICC"], "-E", "-P", "-xc", "/dev/stdin"
    text = subprocess.check_output(command, input=HEADERS, text=True)
    text = re.sub(r"^typedef[^;]*;", "", text, flags=re.MULTILINE)
    return re.findall(r"\b(P?MPIX?_\w+)\s*\(((?:[^;{}()]|\[[^]]*\])*)\)[^;{}]*;", text)


def wrapped_calls():
    command = "nm", "--dynamic", "--defined-only", "-j", os.environ["TEST_LAYER"]
    return set(subprocess.check_output(command, text=True).split())


class Coverage(unittest.TestCase):
    def test_each_call_with_a_buffer_or_a_handle_is_wrapped_or_known_to_be_safe(self):
        safe = re.compile("P?({})(_c)?".format("|".join(" ".join(SAFE.values()).split())))
        calls = {name for name, parameters in declared_calls() if HAZARD.search(parameters)}
        self.assertLessEqual({"MPI_Send", "MPI_Waitall", "MPI_Mrecv", "MPI_File_iread"}, calls)
        unwrapped = calls - wrapped_calls()
        self.assertEqual({name for name in unwrapped if not safe.fullmatch(name)}, set())

    def test_fortran_and_tools_reach_each_wrapper_by_its_profiling_name(self):
        wrapped = wrapped_calls()
        twins = {f"P{name}" for name in wrapped} & {name for name, _ in declared_calls()}
        self.assertIn("PMPI_Send", twins)
        self.assertEqual(twins - wrapped, set())


if __name__ == "__main__":
    unittest.main()
