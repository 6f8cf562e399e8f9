# The program finds its package from its own folder.
set(bin_to_data ../share)
configure_file(weir-report.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/weir-report @ONLY)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/weir)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/weir_report ${PROJECT_BINARY_DIR}/share/weir/weir_report
  SYMBOLIC)

file(RELATIVE_PATH bin_to_data ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR})
configure_file(weir-report.in weir-report @ONLY)
install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/weir-report TYPE BIN)
install(DIRECTORY weir_report DESTINATION ${CMAKE_INSTALL_DATADIR}/weir PATTERN __pycache__ EXCLUDE)
