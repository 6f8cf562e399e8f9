"""What options decide when Weir is configured. test_builds.py goes on to build with them."""

import re
import unittest

from install_case import ROOT, InstallCase


class Options(InstallCase):
    def test_libraries_alone_in_a_relative_folder(self):
        options = "-DWEIR_PROGRAMS=OFF", "-DWEIR_FORTRAN=OFF", "-DCMAKE_INSTALL_LIBDIR=lib"
        self.configure_weir(ROOT, *options)
        self.assert_libraries_only()
        scripts = "".join(path.read_text() for path in self.folder.rglob("cmake_install.cmake"))
        places = set(re.findall(r'INSTALL DESTINATION "([^"]+)"', scripts))
        self.assertIn("${CMAKE_INSTALL_PREFIX}/lib", places)
        self.assertEqual({p for p in places if not p.startswith("${CMAKE_INSTALL_PREFIX}/")}, set())


if __name__ == "__main__":
    unittest.main()
